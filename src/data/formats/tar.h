#pragma once

#include <functional>

#include "base/files.h"

namespace residua {

struct TarMember {
  std::string name;
  /// These locate the member's contents, which may reach past the end of a truncated archive.
  Index offset = 0;
  Index size = 0;
  bool is_link = false;
};

[[nodiscard]] bool begins_with_tar_header(std::string_view bytes);

/// Visits the regular files and links of a ustar, GNU or pax archive. At a damaged header it calls
/// `damaged` with the offset, and resumes at the next intact header.
void walk_tar(const InputFile& file, const std::function<void(const TarMember&)>& visit,
              const std::function<void(Index offset)>& damaged);

}  // namespace residua
