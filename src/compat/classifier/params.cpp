#include "compat/classifier/params.h"

#include <yaml-cpp/yaml.h>

#include <algorithm>
#include <filesystem>

#include "base/error.h"
#include "base/text.h"
#include "config/yaml.h"

namespace residua::compat::classifier {
namespace {

/// Puts `section` and a dot before each of the declarations.
std::string under(const std::string& section, std::string_view declarations) {
  Words paths;
  for (const std::string_view declaration : split(declarations, ' '))
    paths.push_back(section + "." + std::string(declaration));
  return join(paths, " ");
}

void declare_data_set(Flags& params, const std::string& section, const std::string& split_name) {
  params.honour(
      under(section,
            "name=imagenet2012 builder=records image_size=224 num_channels=3 num_classes=1000 "
            "num_examples=1281167 batch_size=128 use_per_replica_batch_size?=true dtype=float32 "
            "mean_subtract?=true standardize?=true augmenter.name augmenter.params.num_layers "
            "augmenter.params.magnitude split=" +
                split_name));
  params.note(under(section, "data_dir"), "the flags decide this.");
  params.note(under(section, "one_hot?=true num_devices=1 file_shuffle_buffer_size=1024"),
              "the trainer ignores it too.");
  params.note(
      under(section, "shuffle_buffer_size=10000 cache? skip_decoding?=true tf_data_service"),
      "it only tuned TensorFlow.");
  params.refuse(under(section, "filenames+"),
                "give the files as a pattern, with --native data=PATTERN or val-data=PATTERN.");
  params.refuse(under(section, "download?"),
                "ImageNet cannot be downloaded. Prepare it in --data_dir.");
}

std::string list_text(const Flag& flag, const YAML::Node& node, const std::string& origin) {
  const bool takes_list = flag.takes == Flag::Takes::list;
  Words items;
  if (node.IsSequence()) {
    for (const YAML::Node& item : node) items.push_back(item.IsScalar() ? item.Scalar() : "");
  }
  if (!takes_list || !node.IsSequence() || std::ranges::count(items, "") > 0) {
    fail_usage(in_file(origin), "{} needs {}.", flag.names.front(),
               takes_list ? "a list of plain values" : "one plain value");
  }
  return join(items, ",");
}

/// Sets the keys that `node` holds at or below the dotted `path`.
void merge(Flags& params, const YAML::Node& node, const std::string& path,
           const std::string& origin) {
  Flag* flag = params.find(path);
  // Intel's files spell null as Python does.
  const bool null = node.IsNull() || (node.IsScalar() && node.Scalar() == "None");
  if (flag != nullptr && (null || node.IsScalar())) {
    params.set(*flag, null ? std::nullopt : std::optional(node.Scalar()));
  } else if (flag != nullptr) {
    params.set(*flag, list_text(*flag, node, origin));
  } else {
    const Words names = params.names();
    const std::string prefix = path.empty() ? "" : path + ".";
    if (std::ranges::none_of(names,
                             [&](const std::string& name) { return name.starts_with(prefix); })) {
      const auto close = nearest(path, names);
      fail_usage(
          in_file(origin), "the key {} is unknown.", path,
          Remedy("{}", close ? fmt::format("Did you mean {}?", *close) : "--help lists the keys."));
    }
    if (null) return;
    if (!node.IsMap())
      fail_usage(in_file(origin),
                 "expected keys with their values{}, as in \"train: {{epochs: 1}}\".",
                 path.empty() ? "" : " under " + path);
    for (const auto& entry : node) {
      if (entry.first.Scalar().empty())
        fail_usage(in_file(origin), "a key under \"{}\" is no name.", path, Remedy("Remove it."));
      merge(params, entry.second, prefix + entry.first.Scalar(), origin);
    }
  }
}

/// Splits at the commas outside brackets and quotes.
Words assignments_in(const std::string& text) {
  Words pieces(1);
  char closer = 0;
  for (const char letter : text) {
    if (letter == ',' && closer == 0) {
      pieces.emplace_back();
      continue;
    }
    pieces.back() += letter;
    if (letter == closer) {
      closer = 0;
    } else if (closer == 0 && (letter == '[' || letter == '"' || letter == '\'')) {
      closer = letter == '[' ? ']' : letter;
    }
  }
  return pieces;
}

}  // namespace

Flags default_params() {
  Flags params("");
  params.note(
      "model_dir mode model.name train.time_history.log_steps runtime.run_eagerly? runtime.tpu",
      "the flags decide this.");
  params.honour("runtime.distribution_strategy=mirrored runtime.num_gpus=0 runtime.loss_scale");
  params.note(under("runtime",
                    "all_reduce_alg enable_xla? gpu_thread_mode per_gpu_thread_count=0 "
                    "dataset_num_private_threads batchnorm_spatial_persistent?") +
                  " train.set_epoch_loop? model.model_params.batch_size",
              "it only tuned TensorFlow.");
  params.note(under("runtime",
                    "num_packs mixed_precision_dtype tpu_enable_xla_dynamic_padder "
                    "num_cores_per_replica default_shard_dim") +
                  " model_name model.num_classes model.loss.name",
              "the trainer ignores it too.");
  params.refuse("runtime.worker_hosts runtime.task_index=-1",
                "there is no gRPC cluster. Start the ranks with mpirun.");
  declare_data_set(params, "train_dataset", "train");
  declare_data_set(params, "validation_dataset", "validation");
  params.honour(under("model",
                      "model_params.num_classes=1000 model_params.use_l2_regularizer?=true "
                      "model_params.rescale_inputs? loss.label_smoothing"));
  params.honour(under("model.optimizer",
                      "name=momentum momentum=0.9 nesterov? decay=0.9 epsilon=0.001 beta_1 beta_2 "
                      "moving_average_decay weight_decay"));
  params.refuse("model.optimizer.lookahead?", "there is no Lookahead. Leave it out.");
  params.honour(under("model.learning_rate",
                      "name=stepwise initial_lr=0.1 warmup_epochs=5 scale_by_batch_size=0.00390625 "
                      "examples_per_epoch=1281167 boundaries+=30,60,80 "
                      "multipliers+=0.000390625,3.90625e-5,3.90625e-6,3.90625e-7 decay_epochs "
                      "decay_rate staircase?"));
  params.honour(
      under("train",
            "epochs=90 steps resume_checkpoint?=true metrics+=accuracy,top_5 "
            "callbacks.enable_checkpoint_and_export?=true callbacks.enable_tensorboard?=true "
            "callbacks.enable_time_history?=true"));
  params.note("train.callbacks.enable_backup_and_restore?", "every checkpoint can be resumed.");
  params.note("train.tensorboard.track_lr?=true train.tensorboard.write_model_weights?",
              "TensorBoard always gets the rate, and never the weights.");
  params.honour(
      "evaluation.epochs_between_evals=1 evaluation.steps evaluation.skip_eval? export.checkpoint "
      "export.destination");
  return params;
}

void override_from_file(Flags& params, const std::string& path) {
  merge(params, read_yaml_file(path), "", path);
}

void override_from_text(Flags& params, const std::string& text) {
  const std::string origin = "--params_override";
  const std::size_t first_mark = text.find_first_of("=:{");
  if (std::error_code ignored;
      first_mark == std::string::npos || std::filesystem::is_regular_file(text, ignored)) {
    override_from_file(params, text);
  } else if (text[first_mark] != '=') {
    merge(params, parse_yaml(text, origin), "", origin);
  } else {
    for (const std::string& piece : assignments_in(text)) {
      if (trim(piece).empty()) continue;
      const std::size_t equals = piece.find('=');
      if (equals == std::string::npos)
        fail_usage(in_file(origin), "{} has no value.", piece,
                   Remedy("Write key=value, with commas between."));
      merge(params, parse_yaml(piece.substr(equals + 1), origin),
            std::string(trim(piece.substr(0, equals))), origin);
    }
  }
}

std::string params_as_yaml(const Flags& params) {
  YAML::Node root(YAML::NodeType::Map);
  for (const Flag& flag : params.all()) {
    YAML::Node node = root;
    for (const std::string_view key : split(flag.names.front(), '.'))
      node.reset(node[std::string(key)]);
    if (!flag.value) {
      node = YAML::Null;
    } else if (flag.takes == Flag::Takes::list) {
      for (const std::string_view item : split(*flag.value, ',')) node.push_back(std::string(item));
    } else {
      node = *flag.value;
    }
  }
  return YAML::Dump(root) + "\n";
}

}  // namespace residua::compat::classifier
