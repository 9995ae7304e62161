#include "train/checkpoint.h"

#include <nlohmann/json.hpp>

#include "base/binary.h"
#include "base/checksum.h"
#include "base/error.h"
#include "base/text.h"
#include "base/unicode.h"
#include "engine/state.h"
#include "graph/buffers.h"

namespace residua {

namespace {

using Json = nlohmann::json;

constexpr Index checkpoint_version = 2;
constexpr Index identity_version = 2;
constexpr const char* checkpoint_version_key = "residua.checkpoint_version";
constexpr const char* notes_key = "residua.checkpoint";
constexpr const char* checksum_key = "residua.checksum";
constexpr const char* average_prefix = "state.average.";

/// These small buffers are saved whole, and not variable by variable. Each has its length.
constexpr std::array<std::pair<std::string_view, Index>, 2> counters{
    {{buffer::loss_scale, op::LossScaleField::count}, {buffer::updates, 1}}};

/// Calls `visit(key, member)` for the members of Progress that every checkpoint has.
template <class P, class Visit>
void for_each_member(P& progress, const Visit& visit) {
  visit("step", progress.step);
  visit("closed_epochs", progress.closed_epochs);
  visit("epoch_loss_sum", progress.epoch_loss_sum);
  visit("epoch_seconds", progress.epoch_seconds);
  visit("epoch_waited_seconds", progress.epoch_waited_seconds);
  visit("training_seconds", progress.training_seconds);
  visit("waited_seconds", progress.waited_seconds);
  visit("skipped_steps", progress.skipped_steps);
  visit("skipped", progress.skipped);
  visit("last_epoch", progress.last_epoch.epoch);
  visit("last_epoch_step", progress.last_epoch.step);
  visit("last_epoch_loss", progress.last_epoch.train_loss);
}

/// Returns the CRC-32C of all metadata but the checksum itself, and then of the tensors, each in
/// the order of their names.
template <class Tensors>
std::string checksum_of(Metadata metadata, const Tensors& values_by_name) {
  metadata.erase(checksum_key);
  std::uint32_t checksum = 0;
  for (const auto& [key, value] : metadata) checksum = crc32c(value, crc32c(key, checksum));
  for (const auto& [name, bytes] : values_by_name) checksum = crc32c(bytes, crc32c(name, checksum));
  return fmt::format("{:08x}", checksum);
}

/// JSON's strings are Unicode, so a value that is not, as a path may be, is a list of its bytes.
Json values_as_json(const RunIdentity::Values& values) {
  Json json = Json::object();
  for (const auto& [key, text] : values)
    json[key] =
        valid_utf8_length(text) == text.size() ? Json(text) : Json(Bytes(text.begin(), text.end()));
  return json;
}

RunIdentity::Values values_in_json(const Json& json) {
  RunIdentity::Values values;
  for (const auto& [key, value] : json.items())
    values[key] =
        value.is_array() ? std::string(as_text(value.get<Bytes>())) : value.get<std::string>();
  return values;
}

Json contents_as_json(const RunIdentity& identity) {
  Json json = Json::object();
  for (const auto& [split, fingerprint] : identity.contents) {
    for (const auto& checksum : fingerprint)
      json[split].push_back(checksum ? Json(*checksum) : Json());
  }
  return json;
}

RunIdentity identity_in(const Json& notes) {
  if (notes.contains("recipe"))
    return identity_from_version_1(notes.at("recipe").get<std::string>());
  const Json& identity = notes.at("identity");
  if (identity.at("version") != identity_version) fail_data("its identity has an unknown version");
  RunIdentity found{values_in_json(identity.at("compared")),
                    values_in_json(identity.at("inherited"))};
  found.array_checksums = values_in_json(identity.value("array_checksums", Json::object()));
  const Json contents = identity.value("contents", Json::object());
  for (const auto& [split, checksums] : contents.items()) {
    for (const Json& checksum : checksums) {
      if (!checksum.is_null() && !checksum.is_number_unsigned())
        fail_data("a fingerprint holds something other than checksums");
      found.contents[split].push_back(
          checksum.is_null() ? std::nullopt : std::optional(checksum.get<std::uint32_t>()));
    }
  }
  return found;
}

Json scores_as_json(const Scores& scores) {
  Json json{{"images", scores.images},
            {"skipped_images", scores.skipped_images},
            {"loss", scores.loss},
            {"headline", info_of(scores.headline).name}};
  for (const auto& [metric, value] : scores.metrics) json[info_of(metric).name] = value;
  return json;
}

Index count_in(const Json& json, const char* key) {
  if (!json.at(key).is_number_unsigned()) fail_data("a count is not one");
  return json.at(key).get<Index>();
}

Scores scores_in(const Json& json) {
  Scores scores{count_in(json, "images"), count_in(json, "skipped_images"),
                json.at("loss").get<double>()};
  for (const MetricInfo& info : all_metrics()) {
    if (json.contains(info.name)) scores.metrics[info.metric] = json.at(info.name).get<double>();
  }
  const std::optional<Metric> headline = metric_named(json.value("headline", "top1"));
  if (!headline || !scores.metrics.contains(*headline)) fail_data("its scores lack their headline");
  scores.headline = *headline;
  return scores;
}

std::string name_for(std::string_view buffer) { return fmt::format("state.{}", buffer); }

void append_named(std::vector<NamedTensor>& tensors, const std::string& prefix,
                  std::vector<NamedTensor> more) {
  for (NamedTensor& tensor : more) {
    tensor.name.insert(0, prefix);
    tensors.push_back(std::move(tensor));
  }
}

void load_buffers(Engine& engine, const SafetensorsFile& file) {
  load_weights(engine, file);
  for (const std::string_view state : buffer::optimizer_state) {
    if (engine.has(state)) import_trained(engine, file, name_for(state) + ".", state);
  }
  if (engine.has(buffer::average_parameters)) import_averages(engine, file, average_prefix);
  for (const auto& [state, length] : counters) {
    // The precision, and with it loss scaling, may have changed since.
    if (!engine.has(state) || !file.entries().contains(name_for(state))) continue;
    engine.write(state, 0, checked_values(file, name_for(state), {length}));
  }
}

}  // namespace

std::string notes_as_text(const CheckpointNotes& notes) {
  const Progress& progress = notes.progress;
  Json json{{"identity",
             {{"version", identity_version},
              {"compared", values_as_json(notes.identity.compared)},
              {"inherited", values_as_json(notes.identity.inherited)},
              {"contents", contents_as_json(notes.identity)},
              {"array_checksums", values_as_json(notes.identity.array_checksums)}}},
            {"kernel_choices", notes.kernel_choices}};
  for_each_member(progress, [&](const char* key, const auto& member) { json[key] = member; });
  json["precision"] = name_of(notes.precision);
  json["scoring_seconds"] = progress.scoring_seconds;
  json["epoch_top1_sum"] = progress.epoch_accuracy_sum.top1;
  json["epoch_top5_sum"] = progress.epoch_accuracy_sum.top5;
  json["reached_target"] = progress.reached_target;
  json["owes_validation"] = progress.owes_validation;
  if (progress.best_top1) json["best_top1"] = *progress.best_top1;
  if (const auto& best = progress.best)
    json["best"] = {{"criterion", best->criterion}, {"value", best->value}, {"step", best->step}};
  json["validations_since_best"] = progress.validations_since_best;
  json["preparing_seconds"] = progress.preparing_seconds;
  if (const auto& scores = progress.last_epoch.validation)
    json["last_validation"] = scores_as_json(*scores);
  return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

CheckpointNotes notes_from_text(const std::string& text) try {
  const Json json = Json::parse(text);
  CheckpointNotes notes{identity_in(json)};
  add_later_options(notes.identity);
  Progress& progress = notes.progress;
  json.at("kernel_choices").get_to(notes.kernel_choices);
  for_each_member(progress, [&]<class T>(const char* key, T& member) {
    if (std::is_integral_v<T> && !json.at(key).is_number_unsigned())
      fail_data("a count is not one");
    if constexpr (std::is_same_v<T, std::set<Index>>) {
      for (const Json& item : json.at(key)) {
        if (!item.is_number_unsigned()) fail_data("a position is not one");
      }
    }
    json.at(key).get_to(member);
  });
  // Release 0.1.0 did not note the precision, and fp32 was its default on every device.
  const auto* const precision = std::ranges::find(precision_names, json.value("precision", "fp32"));
  if (precision == precision_names.end()) fail_data("its precision is not one");
  notes.precision = static_cast<Precision>(precision - precision_names.begin());
  progress.scoring_seconds = json.value("scoring_seconds", 0.0);
  progress.epoch_accuracy_sum = {json.value("epoch_top1_sum", 0.0),
                                 json.value("epoch_top5_sum", 0.0)};
  progress.reached_target = json.value("reached_target", false);
  progress.owes_validation = json.value("owes_validation", false);
  if (json.contains("best_top1")) progress.best_top1 = json.at("best_top1").get<double>();
  if (json.contains("best")) {
    const Json& best = json.at("best");
    progress.best = {best.at("criterion").get<std::string>(), best.at("value").get<double>(),
                     count_in(best, "step")};
  } else if (progress.best_top1) {
    progress.best = {"top1", *progress.best_top1};
  }
  if (json.contains("validations_since_best"))
    progress.validations_since_best = count_in(json, "validations_since_best");
  progress.preparing_seconds = json.value("preparing_seconds", 0.0);
  if (json.contains("last_validation"))
    progress.last_epoch.validation = scores_in(json.at("last_validation"));
  return notes;
} catch (const Json::exception&) {
  fail_data("its notes are not the JSON that they should be");
}

void save_checkpoint(Engine& engine, std::vector<NamedTensor> optimizer_state,
                     const ModelCard& card, const CheckpointNotes& notes,
                     const std::filesystem::path& path) {
  std::vector<NamedTensor> tensors = export_weights(engine);
  for (const std::string_view state : buffer::optimizer_state) {
    if (engine.has(state))
      append_named(tensors, name_for(state) + ".", export_trained(engine, state));
  }
  if (engine.has(buffer::average_parameters))
    append_named(tensors, average_prefix, export_weights(engine, /*averaged=*/true));
  for (const auto& [state, length] : counters) {
    if (!engine.has(state)) continue;
    tensors.push_back({name_for(state), {length}, std::vector<float>(length)});
    engine.read(state, 0, tensors.back().values);
  }
  append_named(tensors, "", std::move(optimizer_state));
  refuse_to_save_divergence(tensors, path);
  Metadata metadata = card_as_metadata(card);
  metadata[checkpoint_version_key] = std::to_string(checkpoint_version);
  metadata[notes_key] = notes_as_text(notes);
  std::map<std::string, std::string_view> bytes;
  for (const NamedTensor& tensor : tensors) bytes[tensor.name] = bytes_in(tensor.values);
  metadata[checksum_key] = checksum_of(metadata, bytes);
  write_safetensors(path, tensors, metadata);
}

CheckpointNotes check_checkpoint(const SafetensorsFile& file) {
  Metadata metadata = file.metadata();
  std::map<std::string, std::string_view> bytes;
  for (const auto& entry : file.entries()) bytes[entry.first] = file.bytes(entry.first);
  const std::string checksum = checksum_of(metadata, bytes);
  if (metadata[checksum_key] != checksum)
    fail_data(in_file(file.origin()), "its checksum is wrong.");
  const Index version = parse_integer(metadata[checkpoint_version_key]).value_or(0);
  if (version < 1 || version > checkpoint_version) {
    fail_usage(
        in_file(file.origin()), "has checkpoint format {}, but this Residua reads formats 1 to {}.",
        metadata[checkpoint_version_key], checkpoint_version, Remedy("Use a newer Residua."));
  }
  CheckpointNotes notes;
  if (const auto error = data_error_from([&] { notes = notes_from_text(metadata[notes_key]); })) {
    fail_data(in_file(file.origin()), "{}.", *error);
  }
  // Release 0.1.0 did not note the precision, but only fp16 has a loss scale.
  if (file.entries().contains(name_for(buffer::loss_scale))) notes.precision = Precision::fp16;
  return notes;
}

void restore_checkpoint(Engine& engine, const SafetensorsFile* file) {
  engine.world().on_leader([&] { load_buffers(engine, *file); });
  const TensorSource source = [&](const std::string& name, Index length) {
    return checked_values(*file, name, {length});
  };
  engine.optimizer().scatter_own_state(engine, file != nullptr ? source : nullptr);
  broadcast_state(engine);
}

}  // namespace residua
