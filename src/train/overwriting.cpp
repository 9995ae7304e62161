#include "train/overwriting.h"

#include <fnmatch.h>

#include <algorithm>

#include "base/error.h"
#include "base/files.h"
#include "base/text.h"
#include "data/tools/preview.h"
#include "train/prediction.h"
#include "train/run_folder.h"

namespace residua {
namespace {

namespace fs = std::filesystem;

/// Whether a file is an earlier output of some kind, from this release or any before it.
struct Signature {
  const char* description;
  bool recognised;
};

/// Blanks are ignored, so that a result still counts as ours after jq or an editor has saved it.
bool has_key_after_schema_version(std::string start, std::string_view key) {
  std::erase_if(start, [](unsigned char letter) { return std::isspace(letter) != 0; });
  return start.starts_with(R"({"schema_version":)") &&
         start.substr(start.find(',') + 1).starts_with(fmt::format("\"{}\":", key));
}

/// A table to which somebody has added a column is theirs.
bool has_predictions_header(const std::string& start) {
  std::string header = "path,label,index,probability";
  for (int rank = 2; header.size() < start.size(); ++rank) {
    if (start.starts_with(header + "\n")) return true;
    header += fmt::format(",label_{0},index_{0},probability_{0}", rank);
  }
  // With a large --top-k, the header is longer than what was read.
  return header.starts_with(start);
}

/// Recognises the rows of eval --predictions, and predict's for a task other than classifying.
bool has_targets_header(std::string_view start) {
  std::vector<std::string> headings(1);
  bool quoted = false;
  for (const char letter : start) {
    if (letter == '"') {
      quoted = !quoted;
    } else if (!quoted && (letter == ',' || letter == '\n')) {
      headings.emplace_back();
      if (letter == '\n') break;
    } else {
      headings.back() += letter;
    }
  }
  // The last is empty, or was cut off where the reading stopped.
  headings.pop_back();
  const auto drop = [&](std::string_view prefix) {
    return std::erase_if(headings,
                         [&](const std::string& name) { return name.starts_with(prefix); }) > 0;
  };
  // predict writes one kind of column, so a table that has another beside it is somebody's own.
  if (headings.size() < 2 || headings[1] != "group")
    return (drop("predicted_") || drop("probability_")) && join(headings, ",") == "path";
  for (const char* prefix : {"true_", "predicted_", "probability_"}) drop(prefix);
  const std::string others = join(headings, ",");
  return others == "path,group,loss" || others == "path,group,loss,true,predicted";
}

Signature signature_of(OutputKind kind, const InputFile& file) {
  const std::string start(as_text(file.read(0, 1024)));
  const auto holds = [&](std::string_view text) { return start.find(text) != std::string::npos; };
  switch (kind) {
    case OutputKind::result:
      return {"a JSON result that Residua wrote", has_key_after_schema_version(start, "command")};
    case OutputKind::comparison:
      return {"a comparison that Residua wrote", has_key_after_schema_version(start, "command") &&
                                                     !holds(R"("command": "bench")") &&
                                                     !holds(R"("tool": )")};
    case OutputKind::metrics:
      return {"a run's metrics that Residua wrote", has_key_after_schema_version(start, "epoch")};
    case OutputKind::trace:
      return {"a trace that Residua wrote", has_key_after_schema_version(start, "traceEvents")};
    case OutputKind::mlperf_log:
      return {"a log that Residua wrote",
              start.starts_with(":::MLLOG ") && holds(R"("file":"residua")")};
    case OutputKind::table:
      return {"a table that Residua wrote",
              has_predictions_header(start) || has_targets_header(start) ||
                  start.starts_with("label,images,top1") ||
                  start.starts_with("label,images,precision,recall,f1,auc,average_precision\n") ||
                  start.starts_with("label,images,mae,rmse,r2\n") ||
                  holds(",time,job_id,commit\n") ||
                  start.starts_with(
                      "workload,verdict,old_per_second,new_per_second,change,low,high,reason\n")};
    case OutputKind::embeddings:
      return {"a file of embeddings that Residua wrote", is_embeddings_file(start)};
    case OutputKind::weights:
      return {"a weights file that Residua wrote",
              holds(R"({"__metadata__":)") && holds(R"("residua.)")};
    case OutputKind::onnx:
      // These are the IR version's field and the producer's name.
      return {"an ONNX model that Residua wrote",
              start.starts_with('\x08') && start.find("\x12\x07residua") == 2};
    case OutputKind::page:
      return {"a report that Residua wrote", holds("<title>Residua</title>")};
    case OutputKind::preview:
      return {"a preview that Residua wrote", is_contact_sheet(file)};
    case OutputKind::index_folder:  // For a single shard, this may name the index itself.
    case OutputKind::dali_index:
      return {"an index that Residua wrote",
              start.find_first_not_of("0123456789 \n") == std::string::npos &&
                  split(start.substr(0, start.find('\n')), ' ').size() == 2};
    case OutputKind::backed_up:
      return {"", true};
    default:
      return {"a folder", false};
  }
}

void add_with_members(std::vector<OutputPath>& all, const OutputPath& output) {
  all.push_back(output);
  const auto member = [&](const fs::path& path, OutputKind kind, const char* pattern = "") {
    all.push_back({output.chosen_by, path, kind, pattern});
  };
  const RunFolder folder{output.path};
  if (output.kind == OutputKind::run_folder) {
    member(folder.last_weights(), OutputKind::weights);
    member(folder.best_weights(), OutputKind::weights);
    member(folder.metrics(), OutputKind::metrics);
    member(folder.confusion(), OutputKind::result);
    member(folder.config(), OutputKind::backed_up);
    member(folder.tensorboard(), OutputKind::folder);
    member(folder.checkpoints(), OutputKind::folder);
    member(folder.checkpoints(), OutputKind::weights, "step-*.safetensors");
  } else if (output.kind == OutputKind::export_folder) {
    member(folder.last_weights(), OutputKind::weights);
    member(folder.onnx(), OutputKind::onnx);
  } else if (output.kind == OutputKind::records_folder) {
    member(folder.path, OutputKind::folder, "*-[0-9]*-of-[0-9]*[0-9]");
  }
}

std::vector<OutputPath> outputs_of(const Request& request) {
  std::vector<OutputPath> outputs;
  for (const Option& option : all_options()) {
    const auto value = request.text(option.name);
    const auto kind = option.output_of(request.command());
    if (!value || !kind) continue;
    const bool dash = value == "-" && option.type.placeholder.ends_with("|-");
    add_with_members(
        outputs, {for_option(option.name, *value), dash ? standard_output_path : *value, *kind});
  }
  return outputs;
}

std::vector<fs::path> inputs_of(const Request& request) {
  std::vector<fs::path> inputs = request.other_inputs;
  for (const Option& option : all_options()) {
    if (const auto value = request.text(option.name); value && option.has(trait::input_path))
      inputs.emplace_back(*value);
  }
  return inputs;
}

/// Neither path need exist.
bool is_same_place(const fs::path& a, const fs::path& b) {
  if (descriptor_named(a) || descriptor_named(b)) return descriptor_named(a) == descriptor_named(b);
  std::error_code ignored;
  const auto resolved = [&](const fs::path& path) {
    return fs::weakly_canonical(fs::absolute(follow_links(path)), ignored) / "";
  };
  return fs::equivalent(a, b, ignored) || (resolved(a) == resolved(b) && !ignored);
}

bool matches_pattern(const OutputPath& output, const fs::path& path) {
  const fs::path file = fs::absolute(follow_links(path));
  return fnmatch(output.pattern.c_str(), file.filename().c_str(), 0) == 0 &&
         is_same_place(output.path, file.parent_path());
}

/// Returns the words with which a message speaks of `file`, after it has named the option.
std::string subject_words(const OutputPath& output, const fs::path& file) {
  return file == output.chosen_by.value ? "" : file.string() + " ";
}

void refuse_inputs(const OutputPath& output, const std::vector<fs::path>& inputs) {
  std::error_code ignored;
  // DALI looks for its indexes beside the records, so their folder may be the input.
  if (output.kind == OutputKind::backed_up || output.kind == OutputKind::index_folder ||
      !fs::exists(output.path, ignored))
    return;
  for (const fs::path& input : inputs) {
    const bool plain = output.pattern.empty();
    if (plain ? !fs::equivalent(output.path, input, ignored) : !matches_pattern(output, input))
      continue;
    fail_usage(output.chosen_by, "{}is also read, and would be {}.",
               subject_words(output, plain ? output.path : input),
               fs::is_directory(input, ignored) ? "changed" : "lost",
               Remedy("Choose another name."));
  }
}

void refuse_collision(const OutputPath& first, const OutputPath& second) {
  if (first.chosen_by.option == second.chosen_by.option) return;
  // A run may be exported into its own folder, where both write the same weights.
  const auto is_of_run = [](const OutputPath& output) {
    return output.kind == OutputKind::run_folder || output.kind == OutputKind::export_folder ||
           (output.kind == OutputKind::weights && output.pattern.empty());
  };
  if (is_of_run(first) && is_of_run(second) &&
      (first.kind == OutputKind::weights) == (second.kind == OutputKind::weights))
    return;
  const auto& [claim, plain] =
      first.pattern.empty() ? std::tie(second, first) : std::tie(first, second);
  if (claim.pattern.empty() ? !is_same_place(claim.path, plain.path)
                            : !matches_pattern(claim, plain.path))
    return;
  if (plain.path == "/dev/null") return;
  fail_usage("--{} and --{} both name {}.", first.chosen_by.option, second.chosen_by.option,
             plain.path == standard_output_path ? "standard output" : plain.path.string(),
             Remedy("Give each its own."));
}

void refuse_foreign_file(const OutputPath& output) {
  std::error_code ignored;
  // A descriptor is written at its own offset, and a device or a pipe holds nothing to lose.
  if (!output.pattern.empty() || descriptor_named(output.path) ||
      !fs::is_regular_file(output.path, ignored))
    return;
  const InputFile file(output.path, ErrorKind::usage);
  const auto [description, recognised] = signature_of(output.kind, file);
  if (recognised || file.size() == 0) return;
  fail_usage(output.chosen_by, "{}exists, and is not {}.", subject_words(output, output.path),
             description, Remedy("Choose another name, or move that file away."));
}

}  // namespace

void refuse_overwriting(const Request& request, const std::vector<fs::path>& more_inputs,
                        const std::vector<OutputPath>& more_outputs) {
  std::vector<OutputPath> outputs = outputs_of(request);
  outputs.insert(outputs.end(), more_outputs.begin(), more_outputs.end());
  std::vector<fs::path> inputs = inputs_of(request);
  inputs.insert(inputs.end(), more_inputs.begin(), more_inputs.end());
  for (auto output = outputs.begin(); output != outputs.end(); ++output) {
    refuse_inputs(*output, inputs);
    for (const OutputPath& earlier : std::span(outputs.begin(), output))
      refuse_collision(earlier, *output);
    refuse_foreign_file(*output);
  }
}

}  // namespace residua
