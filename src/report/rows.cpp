#include "report/rows.h"

#include <fmt/format.h>

#include <cmath>

#include "base/text.h"

namespace residua {

std::string row(std::string_view label, std::string_view text) {
  return fmt::format("{:<10}{}\n", label, printable(text));
}

std::string counted(Index count, std::string_view noun) {
  const char* plural = noun.ends_with("tch") ? "es" : "s";
  return fmt::format("{} {}{}", format_count(count), noun, count == 1 ? "" : plural);
}

std::string format_rate(double per_second) {
  if (per_second >= 100) return format_count(std::llround(per_second));
  return fmt::format("{:#.3g}", per_second);
}

std::string format_speed(double images_per_second, Index ranks) {
  if (ranks == 1) return format_rate(images_per_second) + " images/s";
  return fmt::format("{} images/s in all ({} per device)", format_rate(images_per_second),
                     format_rate(images_per_second / static_cast<double>(ranks)));
}

std::string skipped_row(Index images) {
  return images > 0 ? row("skipped", counted(images, "damaged image")) : "";
}

std::string describe_format(const std::string& format, const std::optional<Numbering>& numbering) {
  if (!numbering || numbering->basis == Numbering::Basis::format) return format;
  const bool guessed = numbering->basis == Numbering::Basis::guess && numbering->first == 1;
  return fmt::format("{}, labels from {}{}", format, numbering->first,
                     guessed ? " as none is 0; --first-label overrides" : "");
}

std::string data_row(const std::optional<DataSummary>& data) {
  if (!data) return row("data", "synthetic");
  return row("data",
             fmt::format("{} ({})", data->origin, describe_format(data->format, data->numbering)));
}

}  // namespace residua
