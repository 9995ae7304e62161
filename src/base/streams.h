// Standard output and standard error, which may be closed, full, or a pipe that nobody reads any
// more. None of that may cost a command its files.
#pragma once

#include <cstdio>
#include <string_view>

namespace residua {

/// Call this first in main(). It keeps SIGPIPE from ending the process, and occupies the standard
/// descriptors that are closed, since the next file to be opened would otherwise get their text.
void prepare_standard_streams();

/// Writes and flushes, and never throws. A closed pipe counts as a request to stop.
void write_to_stream(std::FILE* stream, std::string_view text);

/// Fails if text for standard output was lost although somebody wanted it, as on a full disk.
void check_standard_output();

}  // namespace residua
