// The pieces of which text for people is made. Rows and tables are whole lines, with any control
// characters spelt out so that a file's or a class's name cannot steer the terminal.
#pragma once

#include <string>

#include "engine/events.h"

namespace residua {

/// Returns a line with `label` in the left margin and `text` beside it.
[[nodiscard]] std::string row(std::string_view label, std::string_view text);

/// A table with a row for each rank or node is folded past this many.
inline constexpr Index most_rank_rows = 16;

using Cells = std::vector<std::string>;
/// Aligns each column to the left or the right, as its < or > in `sides` says. The first row holds
/// the headings, and a column with only "-" under its heading is left out.
[[nodiscard]] std::string text_table(const std::vector<Cells>& rows, std::string_view sides);

/// Keeps three significant digits or more.
[[nodiscard]] std::string format_rate(double per_second);
/// Gives the total speed, and for several ranks the speed per device too.
[[nodiscard]] std::string format_speed(double images_per_second, Index ranks);

/// Returns nothing if no image was skipped.
[[nodiscard]] std::string skipped_row(Index images);
/// `automatic` says that the device chose the precision.
[[nodiscard]] std::string device_row(const DeviceInfo& device, std::optional<Precision> precision,
                                     bool automatic = false);
[[nodiscard]] std::string placement_table(const std::vector<Placement>& placements);
/// Returns the rows with which a command opens: the model, the device, the ranks and the data.
[[nodiscard]] std::string run_heading(const RunSummary& run);

}  // namespace residua
