#pragma once

#include <string>
#include <string_view>

namespace residua {

/// Quotes as RFC 4180 asks. Text that a spreadsheet would run as a formula gets a ' before it.
[[nodiscard]] std::string csv_cell(std::string_view text);

}  // namespace residua
