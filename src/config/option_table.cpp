// Every option, in the order of the help. An entry gives the name, the type of value with its
// member and default, the commands that take it, its traits and its help:
//
//   add("momentum", real(s.optimizer.momentum = 0.9, 0, 1), learning, result, "The momentum ...");
//
// A default that depends on the command, the data or other options is chosen in defaults.cpp. The
// entry then assigns none, and ends with a description of the rule.
#include "backend/registry.h"
#include "base/text.h"
#include "config/option_builder.h"
#include "data/image_set.h"
#include "models/catalog.h"
#include "optim/optimizer.h"

namespace residua {
namespace option_table {
namespace {

const char* model_help() {
  static const std::string help = [] {
    std::vector<std::string> examples;
    for (const Family& family : model_families()) examples.push_back(family.example);
    return fmt::format("The network, such as {}; residua models lists all", join(examples, ", "));
  }();
  return help.c_str();
}

Names criteria() {
  static const std::vector<std::string_view> names = [] {
    std::vector<std::string_view> all{"loss"};
    for (const MetricInfo& metric : all_metrics()) all.push_back(metric.name);
    return all;
  }();
  return names;
}

class OptionTable : public OptionBuilder {
 public:
  OptionTable() {
    add_model();
    add_data();
    add_images();
    add_augmentation();
    add_length();
    add_batch_and_loss();
    add_optimizer();
    add_schedule();
    add_kfac();
    add_ranks();
    add_device();
    add_verdict();
    add_output();
  }

 private:
  void add_model() {
    heading_ = "Model";
    add("model", text(s.model.name, "NAME"), running | export_model | diagnose,
        result | sweepable | popular, model_help(),
        "that of --weights; else resnet20 to train on images of up to 64 pixels, and resnet50");
    add("weights", text(s.model.weights, "FILE|hf:NAME"), running | export_model,
        inherited | input_path | popular,
        "Trained weights: Residua's, timm's, Transformers', or with --model a state_dict under "
        "timm's names, as safetensors, .pth or .ckpt. hf:timm is timm's default for --model, or "
        "for resnet18");
    add("classes", integer(s.model.classes, 1, max_classes), learning, result,
        "The number of the network's outputs", "the data's classes");
    add("new-head", toggle(s.model.new_head), learning, result,
        "Replace the last layer of --weights by a new one", "on if the data has other classes");
    constexpr std::array<std::string_view, 2> head_starts{"fit", "random"};
    add("head-init", choice(s.model.head_init, head_starts), train, result,
        "Start a new head from a ridge regression on the features of --weights, or at random",
        "fit, if the last layer is linear");
    add("freeze", text(s.model.freeze, "LAYER"), learning, result | shapes_benchmark,
        "Train only what follows this layer, such as layer3; body trains only the last layer");
    add("zero-init-residual", toggle(s.model.zero_init_residual), learning, result,
        "Start the scale of each residual branch's last batch norm at zero");
    add("dropout", real(s.model.dropout = 0, 0, 0.99), learning, result,
        "In training, drop this share of the last layer's inputs");
    add("drop-path", real(s.model.drop_path = 0, 0, 0.99), learning, result,
        "Stochastic depth: skip an image's residual branches, with a chance that grows from 0 in "
        "the first block to this");
  }

  void add_length() {
    heading_ = "Length";
    LengthSettings& length = s.length;
    add("epochs", integer(length.epochs, 1, max_epochs), train, result | popular,
        "The number of passes over the training images", "10, or 6 for the bundled sample");
    add("steps", integer(length.steps, 1, max_steps), learning | data_bench, result,
        "End training after N steps; in a benchmark, time N steps",
        "what --epochs takes; 10 for bench, and 100 for data bench");
    instead_of("epochs");
    add("steps-per-epoch", integer(length.steps_per_epoch, 1, max_steps), train, result,
        "Count N steps as an epoch, whatever the size of the data",
        "the whole batches in the training split");
    add("untimed-steps", integer(s.bench.untimed_steps, 0, max_steps), bench | data_bench,
        same_on_all_ranks, "Warm-up steps before the clock starts; at least one always runs",
        "2 for bench, and 10 for data bench");
    add("repeat", integer(s.bench.repeat = 1, 1, 100), bench, none,
        "Run each benchmark N times, so that compare can tell how much runs differ");
    add("target-accuracy", share(length.target_accuracy), train, result,
        "End once the validation top-1 reaches this, such as 75.9%, and say how long it took");
    add("best-by", choice(length.best_by, criteria()), train, result,
        "The validation metric that picks best.safetensors, and that --patience watches",
        "top1, or mean_average_precision for multilabel, or mae for regression");
    add("patience", integer(length.patience, 1, max_epochs), train, inherited | same_on_all_ranks,
        "End once N validations in a row have not improved --best-by");
    add("eval-every", integer(length.eval_every = 1, 1, max_epochs), train,
        inherited | same_on_all_ranks, "Validate after every N epochs, and after the last");
    add("eval-at-steps", reals(length.eval_at_steps, 1, max_steps), train,
        inherited | same_on_all_ranks,
        "Validate after these steps and after the last, and not at the ends of epochs");
    instead_of("eval-every");
    add("time-limit", duration(length.time_limit, 0), train, needs_command | popular,
        "After this long, such as 30m or 48:00:00, save a checkpoint and exit with code 75");
  }

  void add_batch_and_loss() {
    heading_ = "Batch and loss";
    add("batch-size", integer(s.batch.size, 1, max_batch_size), loading | diagnose,
        same_on_all_ranks | takes_auto | sweepable | popular,
        "Images in each rank's batch. For bench, auto takes a batch that keeps the device full",
        "32, or 128 for images of up to 64 pixels, unless fine-tuning; for diagnose, 8 on a CPU "
        "and 64 on a GPU");
    add("global-batch-size", integer(s.batch.global_size, 1, max_batch_size), running,
        result | sweepable, "Images in each step, over all ranks and accumulated batches",
        "--batch-size times the ranks times --accumulate");
    instead_of("batch-size");
    add("accumulate", integer(s.batch.accumulate = 1, 1, 4096), learning,
        inherited | same_on_all_ranks | shapes_benchmark,
        "Add up the gradients of N batches on each rank for each step");
    add("label-smoothing", real(s.loss.label_smoothing = 0, 0, 1), learning, result,
        "Spread this share of each target evenly over all classes, or over yes and no");
    add("class-weights", text(s.loss.class_weights, "balanced|X,Y,..."), train, result,
        "Weigh the loss by class: inversely to its images, or by a number for each class. For "
        "multilabel, this weighs each label's positives");
    add("seed", integer(s.seed = 1, 0, std::numeric_limits<Index>::max()), augmenting, result,
        "The seed of the initial weights, the images' order, augmentation and dropout");
    add("forward-only", toggle(s.bench.forward_only), bench, none,
        "Time inference in place of training");
  }

  void add_optimizer() {
    heading_ = "Optimizer";
    OptimizerSettings& o = s.optimizer;
    constexpr std::array<std::string_view, 6> kinds{"sgd",   "lars",    "adam",
                                                    "adamw", "rmsprop", "kfac"};
    add("optimizer", choice(o.kind = OptimizerKind::sgd, kinds), learning,
        result | shapes_benchmark, "The rule that updates the weights");
    add("momentum", real(o.momentum = 0.9, 0, 1), learning, result,
        "The momentum, which for Adam and AdamW is beta1");
    add("nesterov", toggle(o.nesterov), learning, result,
        "Use Nesterov's form of momentum in place of the classical one");
    only_with("optimizer", {"sgd", "lars", "kfac"});
    add("lr-in-momentum", toggle(o.lr_in_momentum), learning, result,
        "Multiply gradients by the learning rate before they enter the momentum, as Keras does",
        "on for LARS");
    only_with("optimizer", {"sgd", "lars", "rmsprop", "kfac"});
    add("beta2", real(o.beta2, 0, 0.9999999), learning, result,
        "The decay of the gradients' running mean square", "0.999, or 0.99 for RMSprop");
    only_with("optimizer", {"adam", "adamw", "rmsprop"});
    add("epsilon", real(o.epsilon, 1e-30, 1e30), learning, result,
        "The term that keeps the update's denominator from zero", "1e-8, or 1e-7 for LARS");
    only_with("optimizer", {"adam", "adamw", "rmsprop", "lars"});
    add("tensorflow-epsilon", toggle(o.tensorflow_epsilon), learning, result,
        "Add --epsilon as TensorFlow does: under RMSprop's root, or before Adam's bias correction");
    only_with("optimizer", {"adam", "adamw", "rmsprop"});
    add("first-square", real(o.first_square = 0, 0, 1e30), learning, result,
        "The initial value of the gradients' mean square; TensorFlow 1 uses 1");
    only_with("optimizer", {"rmsprop"});
    add("l2", real(o.l2 = 0, 0, 1e38), learning, result,
        "An L2 penalty on all but batch norms, which counts as gradient in the trust ratio");
    only_with("optimizer", {"lars"});
    add("trust", real(o.trust = 0.001, 1e-30, 1e30), learning, result,
        "The trust coefficient that scales each layer's learning rate");
    only_with("optimizer", {"lars"});
    add("weight-decay", real(o.weight_decay, 0, 1e38), learning, result,
        "The weight decay of all parameters but those in --no-decay",
        "0.01 for AdamW; else 1e-4, or 5e-4 for images of up to 64 pixels");
    add("no-decay", text(o.no_decay, "KIND,NAME,..."), learning, result,
        "Parameters without weight decay: any of norm, bias, conv, linear and names such as "
        "layer4.*",
        "norm,bias for LARS and AdamW, and otherwise none");
    add("clip-norm", real(o.clip_norm, 0, 1e38), learning, result | shapes_benchmark,
        "Scale the whole gradient down to at most this L2 norm; 0 is off",
        "0, or 1 for a regression with SGD");
    add("clip-value", real(o.clip_value = 0, 0, 1e38), learning, result,
        "Clip each element of the gradient to the range from -X to X; 0 is off");
    add("ema", real(o.ema = 0, 0, 1), learning, result | shapes_benchmark | takes_auto,
        "Validate and save a moving average of the weights with this decay; 0 is off, and auto is "
        "0.999 or what a resumed run had");
  }

  void add_schedule() {
    heading_ = "Learning rate";
    ScheduleSettings& rate = s.schedule;
    add("lr", real(rate.lr, 0, 1e38), learning, result | popular, "The peak learning rate",
        "for SGD, 0.1 per 256 images of the global batch, or per 128 small ones; 1e-3 for Adam; "
        "1e-4 for RMSprop; 10 sqrt(batch / 4096) for LARS; with --weights a tenth of each, but for "
        "Adam a rate in proportion to their size; 1e-3 in "
        "bench");
    add("scale-lr", integer(rate.scale_lr, 1, max_batch_size), train, result,
        "Take --lr as the rate for a global batch of N, and scale it linearly to the real one");
    add("schedule", choice(rate.decay, decay_names), train, result,
        "How the learning rate falls after the warm-up", "cosine, or polynomial for LARS");
    add("warmup-epochs", real(rate.warmup_epochs, 0, max_epochs), train, result,
        "The epochs over which the learning rate rises to --lr",
        "a tenth of the run and at most 5, or 30% for one-cycle");
    add("warmup-lr", real(rate.warmup_lr, 0, 1e38), train, result,
        "The learning rate that the warm-up starts from", "0, or the peak rate / 25 for one-cycle");
    add("final-lr", real(rate.final_lr, 0, 1e38), train, result,
        "The lowest learning rate after the warm-up",
        "0, or the peak rate / 250,000 for one-cycle");
    only_with("schedule", {"step", "cosine", "exponential", "polynomial", "one-cycle"});
    add("decay-epochs", reals(rate.decay_epochs, 1e-6, max_epochs), train, result,
        "The epochs at which a step schedule falls, or the one period of an exponential schedule",
        "1/3, 2/3 and 8/9 of the run, or a period of 1/3");
    only_with("schedule", {"step", "exponential"});
    add("decay-factor", real(rate.decay_factor = 0.1, 0, 1), train, result,
        "Multiply the learning rate by this at each of --decay-epochs, or over each period");
    only_with("schedule", {"step", "exponential"});
    add("decay-rates", reals(rate.decay_rates, 0, 1e38, /*rising=*/false), train, result,
        "The learning rate from each of --decay-epochs on, in place of --decay-factor");
    only_with("schedule", {"step"});
    instead_of("decay-factor");
    add("tensorflow-schedule", toggle(rate.as_tensorflow), train, result,
        "Change the learning rate one step later, as TensorFlow does, so that step 1 has "
        "--warmup-lr");
    add("staircase", toggle(rate.staircase), train, result,
        "Lower the learning rate only at the end of each period");
    only_with("schedule", {"exponential"});
    add("decay-power", real(rate.decay_power = 2, 0, 100), train, result,
        "The power to which the remaining share of the run is raised");
    only_with("schedule", {"polynomial"});
  }

  void add_kfac() {
    heading_ = "K-FAC";
    KfacSettings& k = s.kfac;
    const std::size_t first = options.size();
    constexpr std::array<std::string_view, 3> placements{"comm-opt", "mem-opt", "hybrid"};
    add("kfac-method", choice(k.method = KfacMethod::inverse, kfac_method_names), learning, result,
        "Precondition with the factors' eigendecompositions or with their inverses");
    add("kfac-scaling", choice(k.scaling = KfacScaling::sc20, kfac_scaling_names), learning, result,
        "Scale the factors as this version of kfac-pytorch does");
    add("kfac-damping", real(k.damping = 0.003, 1e-20, 1e20), learning, result,
        "The Tikhonov damping that is added to the curvature");
    add("kfac-damping-epochs", reals(k.damping_epochs, 0, max_epochs), train, result,
        "The epochs at which the damping is multiplied by --kfac-damping-factor");
    add("kfac-damping-factor", real(k.damping_factor = 0.5, 1e-6, 1e6), train, result,
        "The factor by which the damping changes at each of those epochs");
    only_with("kfac-damping-epochs");
    add("kfac-kl-clip", real(k.kl_clip = 0.001, 0, 1e20), learning, result,
        "Bound the KL divergence by which one step may change the predictions; 0 is off");
    add("kfac-factor-decay", real(k.factor_decay = 0.95, 0, 0.9999), learning, result,
        "The decay of the factors' running averages");
    add("kfac-factor-interval", integer(k.factor_interval = 10, 1, max_steps), learning, result,
        "Update the factors every N steps");
    add("kfac-inverse-interval", integer(k.inverse_interval = 50, 1, max_steps), learning, result,
        "Invert or decompose the factors every N steps");
    add("kfac-interval-epochs", reals(k.interval_epochs, 0, max_epochs), train, result,
        "The epochs at which both intervals are multiplied by --kfac-interval-factor");
    add("kfac-interval-factor", real(k.interval_factor = 10, 1e-6, 1e6), train, result,
        "The factor by which both intervals change at each of those epochs");
    only_with("kfac-interval-epochs");
    add("kfac-skip", text(k.skip, "KIND,NAME,..."), learning, result,
        "Layers that get plain SGD: any of conv, linear and names such as layer4.*");
    add("kfac-placement", choice(k.placement = KfacPlacement::comm_opt, placements), learning,
        same_on_all_ranks,
        "Precondition each layer on all ranks (comm-opt), on one (mem-opt) or on some (hybrid)");
    add("kfac-worker-fraction", real(k.worker_fraction = 0.25, 0, 1), learning, same_on_all_ranks,
        "The share of the ranks that precondition each layer");
    only_with("kfac-placement", {"hybrid"});
    for (Option& option : std::span(options).subspan(first)) {
      if (!option.owner.empty()) continue;
      option.owner = "optimizer";
      option.owner_values = {"kfac"};
    }
  }

  void add_ranks() {
    heading_ = "Several ranks";
    constexpr std::array<std::string_view, 3> reductions{"mean", "sum", "own"};
    add("sync-bn", toggle(s.ranks.sync_bn), learning, result | shapes_benchmark,
        "Take batch norm's statistics over the batches of all ranks");
    add("gradients", choice(s.ranks.gradients = Gradients::mean, reductions), learning,
        result | shapes_benchmark,
        "Update with the mean of all ranks' gradients, their sum, or each rank's own");
    add("stall-timeout", duration(s.ranks.stall_timeout = 300, 1),
        learning | eval | monitor | diagnose, none,
        "End the job when a rank is lost or stuck for this many seconds");
    add("compress", choice(s.ranks.compression = Compression::none, compression_names), learning,
        inherited | same_on_all_ranks, "Send gradients between ranks in this 16-bit type");
    add("bucket-size", byte_count(s.ranks.bucket_size = DataParallel{}.bucket_bytes), learning,
        inherited | same_on_all_ranks,
        "Start an all-reduce whenever this many bytes of gradients are ready, such as 16M");
    add("allreduce", toggle(s.bench.allreduce), bench, none,
        "Time the all-reduce between ranks by message size, in place of a model");
  }

  void add_device() {
    heading_ = "Device";
    add("device", choice(s.device.kind = automatic_device, device_names()),
        computing | diagnose | data_bench, popular,
        "The device to compute on; auto takes an NVIDIA GPU, an Intel GPU or else the CPU");
    // A resumed run inherits this only if its device has it, which choose_precision() decides.
    add("precision", choice(s.device.precision, precision_names), computing | diagnose,
        same_on_all_ranks | takes_auto | sweepable,
        "The arithmetic; auto takes the device's fastest that is fit for training",
        "auto for train on a GPU, and otherwise fp32");
    add("allow-tf32", toggle(s.device.allow_tf32), running, none,
        "Compute fp32 convolutions in tf32 on a GPU that has it");
    add("loss-scale",
        real(s.optimizer.loss_scale = UpdateSpec{}.loss_scale, op::AdjustLossScale::smallest,
             op::AdjustLossScale::largest),
        learning, inherited | same_on_all_ranks, "The initial loss scale in fp16");
    add("loss-scale-interval",
        integer(s.optimizer.loss_scale_interval = UpdateSpec{}.loss_scale_interval, 0, 1 << 24),
        learning, inherited | same_on_all_ranks,
        "Double fp16's loss scale after N steps without overflow; 0 keeps it fixed");
    add("threads", integer(s.device.threads, 1, max_threads), working | diagnose, none,
        "The number of threads on each rank", "one for each core that the rank may use");
    add("deterministic", toggle(s.device.deterministic), computing, inherited,
        "Repeat results bit for bit: choose no kernel by timing, and none whose sums vary");
    add("plan-for", text(s.device.plan_for, "CHIP"), bench | verify, none,
        "Compile for an NVIDIA chip such as sm_90 and run nothing. bench then sizes its step, and "
        "verify looks for a cuDNN plan for every model's layers");
  }

  void add_verdict() {
    heading_ = "Verdict";
    add("tolerance", share(s.verdict.tolerance), diagnose | compare, none,
        "The loss of speed that still passes", "10% for diagnose, and 5% for compare");
    add("expect-gpus", integer(s.verdict.expect_gpus, 0, 1024), diagnose, none,
        "Fail a node that has fewer than N working GPUs");
    add("baseline", text(s.verdict.baseline, "FILE"), diagnose, input_path,
        "An earlier result of diagnose, or of bench on one device, whose speed must be reached");
    add("rounds", integer(s.verdict.rounds = 20, 3, 1000), diagnose, none,
        "Time each device up to N times while its verdict is open");
    add("test-memory", byte_count(s.verdict.test_memory), diagnose, none,
        "Write and check this much of each device's memory; 0 also leaves out its bandwidths",
        "90% of a GPU's free memory, or 512M for each CPU rank");
    add("from", text(s.verdict.from, "DIR"), diagnose, input_path,
        "Run nothing, and judge what the nodes of a lost job have saved in this folder");
    add("duration", duration(s.length.duration, 0.1), diagnose | monitor, none,
        "For diagnose, first run all devices at full load for this long; for monitor, end after "
        "it");
  }

  void add_output() {
    heading_ = "Output";
    // The library's Dataset functions refuse an option that is `of_command`, and all of its
    // functions refuse one that is `of_program`.
    const unsigned of_command = unsaved | needs_command;
    const unsigned of_program = of_command | command_line_only;
    add("out", text(s.output.out, "PATH"),
        train | data_pack | data_index | data_preview | diagnose | report, unsaved | popular,
        "The folder or file to write. train resumes the run that it finds there",
        "for train and diagnose, a new folder under runs/");
    writes(OutputKind::run_folder, train);
    writes(OutputKind::records_folder, data_pack);
    writes(OutputKind::index_folder, data_index);
    writes(OutputKind::preview, data_preview);
    writes(OutputKind::folder, diagnose);
    writes(OutputKind::page, report);
    add("serve", text(s.monitor.serve, "[ADDRESS:]PORT"), learning | monitor, of_program,
        "Serve a live page on this port of loopback. On any other address it asks for a token");
    add("watch", duration(s.monitor.watch, 0.1), monitor, of_program,
        "Print the table again and again, at this interval if one is given");
    add("interval", duration(s.monitor.interval = 5, 0.1), learning | monitor, of_program,
        "The seconds between two readings of the nodes, for the live page and monitor");
    add("no-save", toggle(s.saving.no_save), train, unsaved | same_on_all_ranks,
        "Train without writing a run's folder, weights or checkpoints");
    add("extend", toggle(s.saving.extend), train, unsaved,
        "Let the run in --out go on with other --epochs, --steps or validation images");
    add("export", text(s.saving.export_folder, "DIR"), train, unsaved,
        "At the end, write model.safetensors and model.onnx to this folder");
    writes(OutputKind::export_folder);
    add("train-accuracy", toggle(s.loss.train_accuracy), train, unsaved,
        "Also report the top-1 and top-5 accuracy on the training batches");
    add("loss-with-decay", toggle(s.loss.includes_decay), train, unsaved,
        "Include the weight decay's L2 term in the reported training loss");
    add("checkpoint-every", cadence(s.saving.checkpoint_every = {Cadence::Unit::seconds, 600}),
        train, inherited | unsaved | same_on_all_ranks,
        "Save a checkpoint after so many steps, so much time or so many epochs");
    add("keep-checkpoints", integer(s.saving.keep_checkpoints = 3, 2, max_steps), train,
        inherited | unsaved, "Keep the N newest checkpoints");
    add("trace", text(s.output.trace, "FILE|-"), learning, of_program | same_on_all_ranks,
        "Write every rank's timeline to this file, for Perfetto or Chrome's trace viewer");
    writes(OutputKind::trace);
    add("mllog", text(s.output.mllog, "FILE"), train, of_command,
        "Log the run's events to this file in MLPerf's format, which makes it no MLPerf result");
    writes(OutputKind::mlperf_log);
    add("shards", integer(s.pack.shards, 1, 99'999), data_pack, unsaved,
        "The number of files for each split", "enough for about 128 MiB each");
    add("shrink", integer(s.pack.shrink, 1, max_image_side), data_pack, unsaved,
        "Scale larger images down until their shorter side has N pixels");
    add("quality", integer(s.pack.quality = 90, 1, 100), data_pack, unsaved,
        "The JPEG quality of images that are encoded anew");
    add("onnx", text(s.output.onnx, "FILE"), export_model, unsaved, "The ONNX file to write");
    writes(OutputKind::onnx);
    add("json", text(s.output.json, "FILE|-"),
        working | export_model | fetch | cache | models | monitor | diagnose | compare, of_command,
        "Also write the result as JSON to this file, or with - to standard output");
    writes(OutputKind::comparison, compare);
    writes(OutputKind::result);
    add("csv", text(s.output.csv, "FILE|-"), eval | predict | bench | diagnose | compare,
        of_command,
        "Also write the result as CSV; for eval, its confusion matrix or table of targets");
    writes(OutputKind::table);
    add("predictions", text(s.output.predictions, "FILE|-"), eval, of_command,
        "Also write a row for each image, with its truth, prediction and loss, as CSV");
    writes(OutputKind::table);
    add("embeddings", text(s.output.embeddings, "FILE.npy"), predict, of_command,
        "Also write the features before the last layer, as an array with a row for each "
        "prediction");
    writes(OutputKind::embeddings);
    add("saliency", text(s.output.saliency, "DIR"), predict, of_command,
        "Also draw each prediction's class activation map over its image, in this folder");
    writes(OutputKind::folder);
    add("top-k", integer(s.output.top_k = 1, 1, max_classes), predict, unsaved,
        "Give the N likeliest classes for each image");
    add("profile", toggle(s.bench.profile), bench, unsaved | same_on_all_ranks,
        "Show the time and GFLOP/s of each operation");
    add("critical-path", toggle(s.bench.critical_path), bench, unsaved | same_on_all_ranks,
        "Model the step's time on a CPU that has a core for each of --threads");
    add("logits", toggle(s.output.logits), predict, unsaved, "Put every class's logit in the JSON");
  }
};

const OptionTable& whole_table() {
  static const OptionTable table;
  return table;
}

}  // namespace
}  // namespace option_table

const std::vector<Option>& all_options() { return option_table::whole_table().options; }
const RunSettings& table_defaults() { return option_table::whole_table().s; }

}  // namespace residua
