#pragma once

#include <string>

#include "engine/events.h"

// The pieces that summaries for people are made of.
namespace residua {

/// A whole line, with control characters spelt out.
[[nodiscard]] std::string row(std::string_view label, std::string_view text);
using Cells = std::vector<std::string>;

/// Lines of columns, with control characters spelt out. `sides` has < or > for each column. One
/// that holds only "-" under its heading is left out.
[[nodiscard]] std::string text_table(const std::vector<Cells>& rows, std::string_view sides);
/// "1 image", "1,024 images".
[[nodiscard]] std::string counted(Index count, std::string_view noun);
/// Three significant digits or more.
[[nodiscard]] std::string format_rate(double per_second);
/// In all, and for several ranks also each.
[[nodiscard]] std::string format_speed(double images_per_second, Index ranks);
/// Empty if the devices tell neither their energy nor any throttling.
[[nodiscard]] std::string energy_rows(const EnergyUse& energy, const DeviceInfo& device);
/// Empty for none.
[[nodiscard]] std::string skipped_row(Index images);
/// The format, and how its labels count.
[[nodiscard]] std::string describe_format(const std::string& format,
                                          const std::optional<Numbering>& numbering);
[[nodiscard]] std::string data_row(const std::optional<DataSummary>& data);

}  // namespace residua
