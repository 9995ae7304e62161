#include "support/tools.h"

#include "base/text.h"
#include "config/specs.h"
#include "data/synthetic.h"
#include "models/catalog.h"

namespace residua::testing {

compat::Translation translated(const std::string& line, compat::ToolContext setting) {
  const compat::ToolCall call = compat::find_tool_call(compat::split_as_shell(line)).value();
  return compat::translate(*call.tool->open_script(call.arguments), setting);
}

std::string native_of(const std::string& line, compat::ToolContext setting) {
  return translated(line, setting).command.words() + " ";
}

std::string refusal_of(const std::string& line, compat::ToolContext setting) {
  return error_from(ErrorKind::usage, [&] { std::ignore = translated(line, setting); });
}

void expect_rates(const std::string& line, Index ranks,
                  const std::vector<std::pair<Index, double>>& rates, Index steps_per_epoch) {
  const Request request = translated(line, {ranks}).command.request();
  const Splits data{synthetic_set(1'281'167), std::nullopt};
  const RunSettings settings = resolve_settings(request, {data, {}, ranks});
  const Schedule schedule =
      schedule_of(settings, if_set(settings.length.steps_per_epoch).value_or(steps_per_epoch));
  for (const auto& [step, rate] : rates) {
    EXPECT_NEAR(schedule.rate_at(step), rate, 1e-10 * rate) << line << " at step " << step;
  }
}

Index parameters_of(const std::string& line) {
  const RunSettings settings = settings_of(translated(line).command.request());
  const Index side = settings.images.size[0];
  return Network(model_named(settings.model.name).architecture, {1, side, side, 3},
                 settings.model.classes)
      .parameter_count();
}

void write_records(const ScratchFolder& scratch, const fs::path& folder) {
  for (const auto& [name, count] : {std::pair("train-00000-of-00002", 12),
                                    {"train-00001-of-00002", 12},
                                    {"validation-00000-of-00001", 6}}) {
    std::string shard;
    for (int i = 0; i < count; ++i)
      shard += record(encode_jpeg(noise_image(40, 48, 3, i), 90), i % 3 + 1);
    scratch.write(folder / name, shard);
  }
}

std::vector<std::string> lines_like(const std::string& text, const std::string& pattern) {
  const ::testing::Matcher<std::string> matcher = ::testing::MatchesRegex(pattern);
  std::vector<std::string> lines;
  for (const std::string_view line : split(text, '\n')) {
    if (matcher.Matches(std::string(line))) lines.emplace_back(line);
  }
  return lines;
}

}  // namespace residua::testing
