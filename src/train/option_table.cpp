// Every option, in the order of the help.
#include <limits>
#include <set>

#include "train/limits.h"
#include "train/option_values.h"

namespace residua {
namespace {

using namespace value;
using enum Task;
using C = RunConfig;
using Tasks = std::vector<Task>;

Tasks operator+(Tasks tasks, const Tasks& more) {
  tasks.insert(tasks.end(), more.begin(), more.end());
  return tasks;
}

class OptionTable {
 public:
  OptionTable() {
    declare_model();
    declare_data();
    declare_images();
    declare_augmentation();
    declare_length();
    declare_recipe();
    declare_optimizer();
    declare_schedule();
    declare_kfac();
    declare_ranks();
    declare_place();
    declare_judgement();
    declare_output();
    mark_recipe();
  }

  std::vector<Option> options;

 private:
  void declare(const char* name, const Tasks& tasks, Option option, const char* help) {
    option.name = name;
    option.group = group_;
    option.tasks = tasks;
    option.help = help;
    options.push_back(std::move(option));
  }

  /// For the option that was declared last.
  void only_with(const char* owner, std::vector<std::string> values) {
    options.back().owner = owner;
    options.back().owner_values = std::move(values);
  }

  // What is not marked may change when a run is resumed. The data and the batch count by their
  // effect.
  void mark_recipe() {
    const std::set<std::string> groups{"Model",  "Images",    "Augmentation",  "How long",
                                       "Recipe", "Optimizer", "Learning rate", "K-FAC"};
    const std::set<std::string> except{"weights",       "batch-size",     "global-batch-size",
                                       "accumulate",    "time-limit",     "eval-every",
                                       "eval-at-steps", "kfac-placement", "kfac-worker-fraction"};
    for (Option& option : options) {
      option.in_recipe = groups.contains(option.group) && !except.contains(option.name);
    }
  }

  void declare_model() {
    group_ = "Model";
    declare(
        "model", running_ + Tasks{export_model, diagnose}, text(&C::model, "NAME"),
        "resnet18, 34, 50, 101 or 152 (also with _v1 or _v2), resnext50_32x4d, wide_resnet50_2, "
        "or for small images resnet20, 32, 44, 56 or 110; also vgg16 and the replaced tools' "
        "others");
    declare("weights", running_ + Tasks{export_model}, text(&C::weights, "FILE|hf:NAME"),
            "Safetensors: ours, timm's, Hugging Face's, or a torchvision state_dict with --model");
    declare("classes", learning_, integer(&C::classes, 1, max_classes), "The number of outputs");
    declare("new-head", learning_, toggle(&C::new_head),
            "Draw the last layer of --weights anew. Default: if the data's classes are others");
    declare("freeze", learning_, text(&C::freeze, "LAYER"),
            "Leave the network as it is up to the end of this, such as layer3, or body for all but "
            "the head");
    declare("zero-init-residual", learning_, toggle(&C::zero_init_residual),
            "Start each residual branch's last batch norm at zero");
  }

  void declare_data() {
    group_ = "Data";
    const Tasks splitting{train, data_check, data_pack};
    declare("data", opening_ + Tasks{data_index, predict, diagnose}, text(&C::data, "PATH"),
            "Class folders, TFRecords, a TFDS folder, WebDataset tars, a list of paths and labels, "
            "CIFAR or IDX files; cifar10 or fashion-mnist, which are fetched; or synthetic");
    declare("val-data", splitting, text(&C::val_data, "PATH"),
            "Validation images, if they are not under --data");
    declare("val-split", splitting + Tasks{eval}, real(&C::val_split, 0.0001, 0.9),
            "Hold out this share of the training images for validation");
    declare("val-images", {train, eval, predict}, integer(&C::val_images, 0, max_scored_images),
            "Score only the first so many validation images; 0 for none");
    declare("val-repeat", {train, eval}, toggle(&C::val_repeat),
            "Go round the validation images until there are --val-images");
    declare("first-label", opening_, integer(&C::first_label, 0, 1),
            "The number of the first class. Default: 1 if no label is 0");
    declare("path-column", opening_, text(&C::path_column, "NAME|N"), "Of a list");
    declare("label-column", opening_, text(&C::label_column, "NAME|N"), "Of a list");
    declare("group-column", opening_, text(&C::group_column, "NAME|N"),
            "Of a list: --val-split keeps each group, such as a patient, on one side");
    declare("image-folder", opening_, text(&C::image_folder, "DIR"),
            "Where a list's paths start. Default: beside the list");
    declare("index-folder", opening_, text(&C::index_folder, "DIR"),
            "Where DALI's .idx files are, if not beside the records or in idx_files");
    declare("max-bad-images", loading_ + Tasks{data_pack},
            integer(&C::max_bad_images, 0, max_steps),
            "Damaged images to skip in a split before stopping (default: 1% of it)");
    declare("ram-cache", {train, bench, data_bench}, byte_count(&C::ram_cache),
            "Keep up to this much of each split in memory. Default: in train, small sets only");
    declare("decode", running_ + Tasks{data_bench, diagnose}, choice(&C::decode, decoder_names),
            "Where JPEGs are decoded. Default: cpu");
  }

  void declare_images() {
    group_ = "Images";
    const Tasks decoding = loading_ + Tasks{data_check, data_pack};
    declare("image-size", loading_ + Tasks{diagnose}, integer(&C::image_size, 1, max_image_side),
            "The side of the square that images are scaled to");
    declare("channels", augmenting_, integer(&C::channels, 1, 3), "1 for grey or 3 for colour");
    declare("interpolation", loading_, choice(&C::interpolation, interpolation_names),
            "Default: the weights', or bilinear");
    declare("crop-ratio", loading_, real(&C::crop_ratio, 0.01, 1),
            "The central share of the shorter side that scoring keeps");
    declare("ignore-exif", decoding, toggle(&C::ignore_exif), "Do not turn images upright");
    declare("intensity-range", decoding,
            interval(&C::intensity_range, -1e30, 1e30, /*strict=*/true),
            "The stored values that become black and white, such as 0,4095");
    declare("mean", running_, per_channel(&C::mean, 0, 1),
            "Default: measured on the training images");
    declare("std", running_, per_channel(&C::deviation, 0.001, 1), "Likewise");
  }

  void declare_augmentation() {
    group_ = "Augmentation";
    const Tasks& tasks = augmenting_;
    declare("augment", tasks, choice(&C::augment, augment_names), "Which part of an image is used");
    declare("crop-area", tasks, interval(&C::crop_area, 0.001, 1), "Of imagenet. Default: 0.08,1");
    declare("crop-aspect", tasks, interval(&C::crop_aspect, 0.01, 100),
            "Of imagenet. Default: 0.75,1.333");
    declare("pad", tasks, integer(&C::pad, 0, max_image_side),
            "The largest shift of crop-flip, in pixels. Default: an eighth of the side");
    declare("flip", tasks, choice(&C::flip, flip_names),
            "Default: horizontal, unless --augment is none");
    declare("auto-augment", tasks, choice(&C::auto_augment, auto_augment_names),
            "RandAugment or TrivialAugment");
    declare("rand-ops", tasks, integer(&C::rand_ops, 1, 10), "Of RandAugment. Default: 2");
    declare("rand-magnitude", tasks, integer(&C::rand_magnitude, 0, 30),
            "Of RandAugment. Default: 9");
    declare("color-jitter", tasks, real(&C::color_jitter, 0, 1),
            "Scale brightness, contrast and saturation by up to 1 ± this");
    declare("hue-jitter", tasks, real(&C::hue_jitter, 0, 0.5), "Turn the hue by up to this share");
    declare("random-erase", tasks, real(&C::random_erase, 0, 1), "The chance of erasing a part");
    declare("mixup", tasks, real(&C::mixup, 0, 100), "Its alpha, such as 0.2");
    declare("cutmix", tasks, real(&C::cutmix, 0, 100), "Its alpha, such as 1");
  }

  void declare_length() {
    group_ = "How long";
    declare("epochs", {train}, integer(&C::epochs, 1, max_epochs), "Passes over the data");
    declare("steps", learning_ + Tasks{data_bench}, integer(&C::steps, 1, max_steps),
            "Steps in all; in bench, the timed ones");
    declare("steps-per-epoch", {train}, integer(&C::steps_per_epoch, 1, max_steps),
            "Count an epoch as so many steps, whatever the size of the data");
    declare("untimed-steps", {bench, data_bench}, integer(&C::untimed_steps, 0, max_steps),
            "Steps before the clock starts; one always runs");
    declare("repeat", {bench}, integer(&C::repeat, 1, 100),
            "Make so many runs of each workload, from which compare learns how runs differ");
    declare("target-accuracy", {train}, share(&C::target_accuracy),
            "End once the validation top-1 is this high, and say how long that took");
    declare("eval-every", {train}, integer(&C::eval_every, 1, max_epochs),
            "Score after every so many epochs, and after the last. Default: 1");
    declare("eval-at-steps", {train}, rising(&C::eval_at_steps, 1, max_steps),
            "Score after these steps instead, and after the last");
    declare("time-limit", {train}, duration(&C::time_limit, 0), "Then save, and exit with 75");
  }

  void declare_recipe() {
    group_ = "Recipe";
    declare("batch-size", loading_ + Tasks{diagnose},
            or_auto(integer(&C::batch_size, 1, max_batch_size), &C::auto_batch_size),
            "Images per batch and rank. For bench, auto takes a batch that keeps the device full");
    declare("global-batch-size", running_, integer(&C::global_batch_size, 1, max_batch_size),
            "Images per step, over all ranks and accumulated batches");
    declare("accumulate", learning_, integer(&C::accumulate, 1, 4096),
            "Add up this many batches' gradients for each step");
    declare("sync-bn", learning_, toggle(&C::sync_bn),
            "Take batch norm's statistics over all ranks");
    declare("gradients", learning_, choice(&C::gradients, gradients_names),
            "Whether a rank takes the mean of all ranks', their sum, or its own. Default: mean");
    declare("label-smoothing", learning_, real(&C::label_smoothing, 0, 1),
            "Spread this share of each target over all classes");
    declare("class-weights", {train}, text(&C::class_weights, "balanced|X,Y,..."),
            "Weigh the loss by class: all classes alike, or by a number for each");
    declare("ema", learning_, real(&C::ema, 0, 1),
            "Score and save a running average of the weights with this decay, such as 0.999");
    declare("seed", augmenting_, integer(&C::seed, 0, std::numeric_limits<Index>::max()),
            "Decides the first weights, the order and the augmentation (default: 1)");
    declare("forward-only", {bench}, toggle(&C::forward_only), "Time inference, not training");
  }

  void declare_optimizer() {
    group_ = "Optimizer";
    const Tasks& tasks = learning_;
    declare("optimizer", tasks, choice(&C::optimizer, optimizer_names), "Default: sgd");
    declare("momentum", tasks, real(&C::momentum, 0, 1), "Adam's first beta too. Default: 0.9");
    declare("nesterov", tasks, toggle(&C::nesterov), "Nesterov's momentum");
    only_with("optimizer", {"sgd", "lars", "kfac"});
    declare("lr-in-momentum", tasks, toggle(&C::lr_in_momentum),
            "The rate multiplies what enters the momentum, as in Keras. Default: for LARS");
    only_with("optimizer", {"sgd", "lars", "rmsprop", "kfac"});
    declare("beta2", tasks, real(&C::beta2, 0, 0.9999999),
            "The decay of the gradients' mean square. Default: 0.999, or 0.99 for RMSprop");
    only_with("optimizer", {"adam", "adamw", "rmsprop"});
    declare("epsilon", tasks, real(&C::epsilon, 1e-30, 1e30),
            "Added to the divisor. Default: 1e-8, or 1e-7 for LARS");
    only_with("optimizer", {"adam", "adamw", "rmsprop", "lars"});
    declare("tensorflow-epsilon", tasks, toggle(&C::tensorflow_epsilon),
            "Add it under RMSprop's root, or before Adam's correction");
    only_with("optimizer", {"adam", "adamw", "rmsprop"});
    declare("first-square", tasks, real(&C::first_square, 0, 1e30),
            "What the mean square starts as. Default: 0");
    only_with("optimizer", {"rmsprop"});
    declare("l2", tasks, real(&C::l2, 0, 1e38),
            "Further decay of all but batch norms, which LARS takes for part of the gradient");
    only_with("optimizer", {"lars"});
    declare("trust", tasks, real(&C::trust, 1e-30, 1e30), "LARS's coefficient. Default: 0.001");
    only_with("optimizer", {"lars"});
    declare("weight-decay", tasks, real(&C::weight_decay, 0, 1e38), "On all but --no-decay");
    declare("no-decay", tasks, text(&C::no_decay, "KIND,NAME,..."),
            "Of norm, bias, conv, linear and names such as layer4.*. Default: norm,bias for LARS "
            "and AdamW, else none");
    declare("clip-norm", tasks, real(&C::clip_norm, 0, 1e38),
            "The longest that the whole gradient may be");
    declare("clip-value", tasks, real(&C::clip_value, 0, 1e38),
            "The largest that each of its elements may be");
  }

  void declare_schedule() {
    group_ = "Learning rate";
    declare("lr", learning_, real(&C::lr, 0, 1e38), "The peak learning rate, used as given");
    declare("scale-lr", {train}, integer(&C::scale_lr, 1, max_batch_size),
            "--lr is for this global batch, such as 256, and is scaled to the real one");
    declare("schedule", {train}, choice(&C::schedule, decay_names),
            "Default: cosine, or polynomial for LARS");
    declare("warmup-epochs", {train}, real(&C::warmup_epochs, 0, max_epochs),
            "Default: a tenth of the run, at most 5");
    declare("warmup-lr", {train}, real(&C::warmup_lr, 0, 1e38), "What the warm-up climbs from");
    declare("final-lr", {train}, real(&C::final_lr, 0, 1e38), "The least that it falls to");
    only_with("schedule", {"step", "cosine", "exponential", "polynomial", "one-cycle"});
    declare("decay-epochs", {train}, rising(&C::decay_epochs, 1e-6, max_epochs),
            "When a step schedule falls, or the one period of an exponential one");
    only_with("schedule", {"step", "exponential"});
    declare("decay-factor", {train}, real(&C::decay_factor, 0, 1), "By how much. Default: 0.1");
    only_with("schedule", {"step", "exponential"});
    declare("decay-rates", {train}, reals(&C::decay_rates, 0, 1e38),
            "The rate from each of --decay-epochs on, instead");
    only_with("schedule", {"step"});
    declare("tensorflow-schedule", {train}, toggle(&C::tensorflow_schedule),
            "Change the rate one step later, so that the first step has --warmup-lr");
    declare("staircase", {train}, toggle(&C::staircase), "Fall only at the end of each period");
    only_with("schedule", {"exponential"});
    declare("decay-power", {train}, real(&C::decay_power, 0, 100), "Default: 2");
    only_with("schedule", {"polynomial"});
  }

  void declare_kfac() {
    group_ = "K-FAC";
    const std::size_t first = options.size();
    const Tasks& tasks = learning_;
    declare("kfac-method", tasks, choice(&C::kfac_method, kfac_method_names), "Default: inverse");
    declare("kfac-scaling", tasks, choice(&C::kfac_scaling, kfac_scaling_names),
            "Of the factors, as in that version of kfac-pytorch. Default: sc20");
    declare("kfac-damping", tasks, real(&C::kfac_damping, 1e-20, 1e20), "Default: 0.003");
    declare("kfac-damping-epochs", {train}, rising(&C::kfac_damping_epochs, 0, max_epochs),
            "When the damping changes");
    declare("kfac-damping-factor", {train}, real(&C::kfac_damping_factor, 1e-6, 1e6),
            "By how much. Default: 0.5");
    declare("kfac-kl-clip", tasks, real(&C::kfac_kl_clip, 0, 1e20),
            "Bounds a step's change of the predictions; 0 for no bound. Default: 0.001");
    declare("kfac-factor-decay", tasks, real(&C::kfac_factor_decay, 0, 0.9999),
            "What stays of the old factors. Default: 0.95");
    declare("kfac-factor-interval", tasks, integer(&C::kfac_factor_interval, 1, max_steps),
            "Steps between new factors. Default: 10");
    declare("kfac-inverse-interval", tasks, integer(&C::kfac_inverse_interval, 1, max_steps),
            "Steps between decompositions. Default: 50");
    declare("kfac-interval-epochs", {train}, rising(&C::kfac_interval_epochs, 0, max_epochs),
            "When both intervals change");
    declare("kfac-interval-factor", {train}, real(&C::kfac_interval_factor, 1e-6, 1e6),
            "By how much. Default: 10");
    declare("kfac-skip", tasks, text(&C::kfac_skip, "KIND,NAME,..."),
            "Layers that get plain SGD, named as for --no-decay");
    declare("kfac-placement", tasks, choice(&C::kfac_placement, kfac_placement_names),
            "Whether all ranks precondition a layer, one does, or some. Default: comm-opt");
    for (std::size_t i = first; i < options.size(); ++i) {
      options[i].owner = "optimizer";
      options[i].owner_values = {"kfac"};
    }
    declare("kfac-worker-fraction", tasks, real(&C::kfac_worker_fraction, 0, 1),
            "The share of the ranks that do. Default: 0.25");
    only_with("kfac-placement", {"hybrid"});
  }

  void declare_ranks() {
    group_ = "Between ranks";
    declare("stall-timeout", learning_ + Tasks{eval, monitor, diagnose},
            duration(&C::stall_timeout, 1),
            "End the job when a rank is lost or stuck for this long. Default: 300 s");
    declare("compress", learning_, choice(&C::compress, compression_names),
            "Send gradients in 16 bits");
    declare("bucket-size", learning_, byte_count(&C::bucket_size),
            "Send gradients once this much is ready. Default: 16M");
    declare("allreduce", {bench}, toggle(&C::allreduce),
            "Time the network instead, by message size");
  }

  void declare_place() {
    group_ = "Where";
    declare("device", computing_ + Tasks{diagnose, data_bench}, choice(&C::device, device_names),
            "Default: auto");
    declare("precision", computing_ + Tasks{diagnose},
            or_auto(choice(&C::precision, precision_names), &C::auto_precision),
            "auto is the device's fastest that is fit for training. Default: auto for train on a "
            "GPU, and otherwise fp32");
    declare("allow-tf32", running_, toggle(&C::allow_tf32),
            "Take tf32 for fp32 on a GPU that has it");
    declare("loss-scale", learning_,
            real(&C::loss_scale, op::AdjustLossScale::smallest, op::AdjustLossScale::largest),
            "What fp16's loss scale starts as. Default: 32768");
    declare("loss-scale-interval", learning_, integer(&C::loss_scale_interval, 0, 1 << 24),
            "Double it after so many steps without overflow; 0 to keep it fixed. Default: 1000");
    declare("threads", every_ + Tasks{diagnose}, integer(&C::threads, 1, max_threads),
            "Default: every core that this process is allowed");
    declare("deterministic", computing_, toggle(&C::deterministic),
            "Choose no kernel by timing, and none whose sums vary");
    declare("plan-for", {bench, verify}, text(&C::plan_for, "CHIP"),
            "Only compile, for an NVIDIA chip such as sm_90. bench then sizes its step, and verify "
            "looks for a plan for every model's layers");
  }

  void declare_judgement() {
    group_ = "Verdict";
    declare("tolerance", {diagnose, compare}, share(&C::tolerance),
            "How much slower may pass. Default: 10% for diagnose, 5% for compare");
    declare("expect-gpus", {diagnose}, integer(&C::expect_gpus, 0, 1024),
            "Fail a node that has fewer working GPUs");
    declare(
        "baseline", {diagnose}, text(&C::baseline, "FILE"),
        "An earlier result of diagnose, or of bench on one device, whose speed must be reached");
    declare("rounds", {diagnose}, integer(&C::rounds, 3, 1000),
            "Time each device at most this often while its verdict is open. Default: 20");
    declare("from", {diagnose}, text(&C::from, "DIR"),
            "Run nothing; judge what the nodes of a lost job have saved there");
    declare("duration", {diagnose, monitor}, duration(&C::duration, 0.1),
            "How long diagnose first heats all devices, or monitor goes on");
  }

  void declare_output() {
    group_ = output_group;
    declare("out", {train, data_pack, data_index, data_preview, diagnose, report},
            text(&C::out, "PATH"),
            "Where to write. For train and diagnose, the default is a new folder under runs/");
    declare("serve", learning_ + Tasks{monitor}, text(&C::serve, "[ADDRESS:]PORT"),
            "Serve a live page. Beyond loopback, which is the default, it takes a token");
    declare("watch", {monitor}, duration(&C::watch, 0.1),
            "Print again and again; a value is taken as --interval");
    declare("interval", learning_ + Tasks{monitor}, duration(&C::interval, 0.1),
            "Between two readings of the nodes. Default: 5 s");
    declare("no-save", {train}, toggle(&C::no_save), "Make no such folder");
    declare("extend", {train}, toggle(&C::extend),
            "Let the run in --out go on with other --epochs, --steps or validation images");
    declare("export", {train}, text(&C::export_folder, "DIR"),
            "At the end, write model.safetensors and model.onnx there");
    declare("train-accuracy", {train}, toggle(&C::train_accuracy),
            "Also score the training batches");
    declare("loss-with-decay", {train}, toggle(&C::loss_with_decay),
            "Count weight decay's term in the training loss");
    declare("checkpoint-every", {train}, cadence(&C::checkpoint_every),
            "In steps, time or epochs. Default: 10m");
    declare("keep-checkpoints", {train}, integer(&C::keep_checkpoints, 2, max_steps), "Default: 3");
    declare("trace", learning_, text(&C::trace, "FILE"),
            "Write every rank's timeline, for Perfetto or Chrome");
    declare("shards", {data_pack}, integer(&C::shards, 1, 99'999),
            "Files a split. Default: about 128 MiB each");
    declare("shrink", {data_pack}, integer(&C::shrink, 1, max_image_side),
            "Scale larger images until their shorter side is this long");
    declare("quality", {data_pack}, integer(&C::quality, 1, 100),
            "Of JPEGs that are written anew. Default: 90");
    declare("onnx", {export_model}, text(&C::onnx, "FILE"), "Where to write the model");
    declare("json", every_ + Tasks{export_model, fetch, monitor, diagnose, compare},
            text(&C::json, "FILE|-"), "Also write the result as JSON");
    declare("csv", {eval, predict}, text(&C::csv, "FILE|-"),
            "Also write the confusion matrix, or the predictions, as CSV");
    declare("top-k", {predict}, integer(&C::top_k, 1, max_classes),
            "Give so many classes for each image. Default: 1");
    declare("profile", {bench}, toggle(&C::profile), "Show time and GFLOP/s per operation");
    declare("logits", {predict}, toggle(&C::logits), "Put every class's logit in the JSON");
  }

  Tasks learning_{train, bench};
  Tasks running_ = learning_ + Tasks{eval, predict};
  Tasks computing_ = running_ + Tasks{verify};
  Tasks augmenting_ = learning_ + Tasks{data_bench, data_preview};
  Tasks loading_ = augmenting_ + Tasks{eval, predict};
  Tasks opening_ = augmenting_ + Tasks{eval, data_check, data_pack};
  Tasks every_ = opening_ + Tasks{predict, verify, data_index};
  std::string group_;
};

}  // namespace

const std::vector<Option>& all_options() {
  static const std::vector<Option> options = OptionTable().options;
  return options;
}

}  // namespace residua
