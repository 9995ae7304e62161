#include "config/identity.h"

#include "base/binary.h"
#include "base/checksum.h"
#include "base/text.h"
#include "config/config_file.h"

namespace residua {
namespace {

// Version 1 left out the options that were at their defaults. These are the defaults of its time,
// which must hold for such a run whatever the option table says today.
constexpr const char* version_1_defaults =
    "zero-init-residual: false\ncrop-area: 0.08,1\ncrop-aspect: "
    "0.75,1.3333333333333333\nauto-augment: none\nrand-ops: 2\nrand-magnitude: 9\n"
    "color-jitter: 0\nhue-jitter: 0\nrandom-erase: 0\nmixup: 0\ncutmix: 0\nsync-bn: "
    "false\ngradients: mean\nlabel-smoothing: 0\nema: 0\n"
    "nesterov: false\nlr-in-momentum: false\ntensorflow-epsilon: false\nfirst-square: 0\nl2: "
    "0\nclip-norm: 0\nclip-value: 0\ndecay-factor: 0.1\n"
    "tensorflow-schedule: false\nstaircase: false\ndecay-power: 2\nkfac-damping-factor: "
    "0.5\nkfac-interval-factor: 10\n";

/// Version 1 and today's messages have these words for the keys that are not options.
constexpr std::array<std::pair<std::string_view, std::string_view>, 3> data_key_words{
    {{data_key::training, "the training split"},
     {data_key::validation, "the validation split"},
     {data_key::weights, "weights"}}};

std::string describe_split(const std::optional<ImageSet>& set) {
  if (!set) return "none";
  std::uint32_t checksum = crc32c(join(set->classes, "\n"), crc32c(bytes_in(set->labels)));
  if (!set->targets.empty()) checksum = crc32c(bytes_in(set->targets), checksum);
  return fmt::format("{} images with the labels {:08x}", set->size(), checksum);
}

RunIdentity::Values values_in_lines(const std::string& lines) {
  RunIdentity::Values values;
  for (const std::string& line : lines_with_text(lines)) {
    const std::size_t colon = line.find(':');
    std::string key = line.substr(0, colon);
    for (const auto& [data, words] : data_key_words) key = key == words ? std::string(data) : key;
    values[key] = trim(line.substr(colon + 1));
  }
  return values;
}

std::optional<std::string> value_in(const RunIdentity::Values& values, const std::string& key) {
  return values.contains(key) ? if_set(values.at(key)) : std::nullopt;
}

std::optional<IdentityDifference> image_difference(const std::string& split,
                                                   const RunIdentity& earlier,
                                                   const RunIdentity& now) {
  if (auto found = content_difference(split, earlier.contents_of(split), now.contents_of(split)))
    return found;
  // A run may move between an array and a file that holds it, and then only one has a checksum.
  const auto first = value_in(earlier.array_checksums, split);
  const auto second = value_in(now.array_checksums, split);
  if (!first || !second || first == second) return std::nullopt;
  return IdentityDifference{split, {}, /*is_of_images=*/true};
}

}  // namespace

RunIdentity identity_of(const RunSettings& settings, const Splits& data,
                        std::optional<std::uint32_t> weights_checksum) {
  RunIdentity identity{{{data_key::training, describe_split(data.train)},
                        {data_key::validation, describe_split(data.validation)}}};
  if (weights_checksum)
    identity.compared[data_key::weights] = fmt::format("{:08x}", *weights_checksum);
  for (const Option& option : all_options()) {
    if (!option.in_effect(settings)) continue;
    const std::optional<std::string> value = saved_text(option, settings);
    if (option.has(trait::affects_result)) identity.compared[option.name] = value.value_or("");
    if (option.has(trait::inherited) && value) identity.inherited[option.name] = *value;
  }
  return identity;
}

void add_later_options(RunIdentity& identity) {
  identity.compared.merge(values_in_lines("task: classify\nbest-by: top1\nhead-init: random\n"));
}

RunIdentity identity_from_version_1(const std::string& lines) {
  RunIdentity::Values values = values_in_lines(lines);
  const RunIdentity::Values defaults = values_in_lines(version_1_defaults);
  for (const Option& option : all_options()) {
    if (defaults.contains(option.name) && !values.contains(option.alternative) &&
        option.in_effect([&](const Option& owner) { return value_in(values, owner.name); }))
      values.insert(*defaults.find(option.name));
  }
  return {values};
}

Request with_inherited_options(const Request& request, const RunIdentity& earlier, Index ranks) {
  Request merged(request.command());
  for (const Option& option : all_options()) {
    const auto value = value_in(
        option.has(trait::affects_result) ? earlier.compared : earlier.inherited, option.name);
    if (value) merged.set(option.name, *value);
  }
  // The global batch is fixed, and each rank's batch follows from it. The earlier --accumulate
  // holds only if it still makes up that global batch, with today's ranks and any --batch-size.
  const auto count = [](const Request& from, const char* name) {
    return parse_integer(from.text(name).value_or(""));
  };
  const Index global = count(merged, "global-batch-size").value_or(0);
  const Index parts = ranks * count(merged, "accumulate").value_or(1);
  if (count(request, "batch-size").value_or(global / parts) * parts != global)
    merged.erase("accumulate");
  // An `auto` that shapes the result was settled when the run began.
  Request given = request;
  for (const Option& option : all_options()) {
    if (option.has(trait::affects_result) && merged.has(option.name) &&
        option.has(trait::takes_auto) && given.is_auto(option.name))
      given.erase(option.name);
  }
  merged.override_with(given);
  return merged;
}

std::string IdentityDifference::describe(std::string_view first_side,
                                         std::string_view second_side) const {
  std::string_view subject = key;
  for (const auto& [data, words] : data_key_words) subject = key == data ? words : subject;
  if (is_of_images) {
    const std::string evidence =
        changed_images > 0
            ? fmt::format("{} of {} that were sampled differ", changed_images, sampled_images)
            : "the arrays' checksums differ";
    return fmt::format("{} has other images {} than {}: {}", subject, second_side, first_side,
                       evidence);
  }
  return fmt::format("{} is {} {} and {} {}", subject, values[0], first_side, values[1],
                     second_side);
}

std::optional<IdentityDifference> first_difference(const RunIdentity::Values& first,
                                                   const RunIdentity::Values& second) {
  std::vector<std::string> keys{data_key::training, data_key::validation, data_key::weights,
                                "global-batch-size"};
  for (const Option& option : all_options()) keys.push_back(option.name);
  for (const auto* side : {&first, &second}) {
    for (const auto& entry : *side) keys.push_back(entry.first);
  }
  for (const std::string& key : keys) {
    const auto a = value_in(first, key);
    const auto b = value_in(second, key);
    if (a != b) return IdentityDifference{key, {a.value_or("not set"), b.value_or("not set")}};
  }
  return std::nullopt;
}

std::optional<IdentityDifference> content_difference(const std::string& split,
                                                     const Fingerprint& first,
                                                     const Fingerprint& second) {
  const Index changed = count_changed(first, second);
  if (changed == 0) return std::nullopt;
  return IdentityDifference{split, {}, /*is_of_images=*/true, changed, std::ssize(first)};
}

bool has_other_validation_images(const RunIdentity& earlier, const RunIdentity& now) {
  const char* key = data_key::validation;
  return value_in(earlier.compared, key) != value_in(now.compared, key) ||
         image_difference(key, earlier, now).has_value();
}

std::optional<IdentityDifference> obstacle_to_resuming(const RunIdentity& earlier,
                                                       const RunIdentity& now,
                                                       const Request& request, bool extend) {
  RunIdentity::Values expected = earlier.compared;
  // An earlier release may not have recorded an option, or not have had it. The run then had that
  // option's default, and only the user can ask for anything else.
  for (const Option& option : all_options()) {
    if (expected.contains(option.name)) continue;
    const auto value = value_in(now.compared, option.name);
    if (value && (!request.has(option.name) ||
                  (option.default_rule.empty() && value == option.text_in(table_defaults()))))
      expected[option.name] = *value;
  }
  for (const char* key : {"epochs", "steps", data_key::validation}) {
    if (extend) expected[key] = value_in(now.compared, key).value_or("");
  }
  std::optional<IdentityDifference> found = first_difference(expected, now.compared);
  for (const std::string split : {data_key::training, data_key::validation}) {
    if (!found && !(extend && split == data_key::validation))
      found = image_difference(split, earlier, now);
  }
  return found;
}

}  // namespace residua
