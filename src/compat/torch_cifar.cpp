// Stands in for kfac-pytorch's example torch_cifar10_resnet.py.
#include <fmt/ranges.h>

#include <set>

#include "base/text.h"
#include "compat/tools.h"
#include "config/settings.h"
#include "data/layout/containers.h"
#include "engine/state.h"
#include "report/event_file.h"

namespace residua::compat {
namespace torch_cifar {
namespace {

/// Turns rank 0's events into the tool's lines and TensorBoard summaries. It prints only the last
/// state of each progress bar.
class Printer {
 public:
  explicit Printer(const Log& log) : log_(log) {}

  void print_layers(const Network& network) const {
    const std::string rule(64, '=');
    log_.out("{}", rule);
    log_.out("{:<32}{:<22}{:>10}", "Layer", "Shape", "Param #");
    log_.out("{}", rule);
    for (const Variable& variable : network.variables()) {
      if (!variable.is_parameter()) continue;
      log_.out("{:<32}{:<22}{:>10}", variable.name, fmt::format("{}", pytorch_dimensions(variable)),
               format_count(variable.shape.elements()));
    }
    log_.out("{}", rule);
    log_.out("Total params: {}", format_count(network.parameter_count()));
  }

  void print_time() const {
    const auto microseconds = static_cast<Index>(1e6 * clock_.seconds());
    const Index seconds = microseconds / 1'000'000;
    log_.out("");
    log_.out("Training time: {}:{:02}:{:02}.{:06}", seconds / 3600, seconds / 60 % 60, seconds % 60,
             microseconds % 1'000'000);
  }

  void operator()(const event::TrainingStarted& started) {
    epochs_ = started.epochs;
    if (!started.out.empty())
      summaries_ = std::make_unique<EventFile>(started.out, started.epochs_done + 1);
    if (started.steps_done > 0)
      log_.notice(fmt::format("resuming from --log-dir after step {}.", started.steps_done));
    clock_.lap();
  }

  void operator()(const event::StepFinished& step) {
    ++steps_;
    seconds_ += step.seconds;
  }

  void operator()(const event::EpochFinished& epoch) {
    constexpr const char* bar = "100%|██████████|";
    const double accuracy = epoch.accuracy.value_or(Hits{}).top1;
    const auto whole = static_cast<Index>(seconds_);
    log_.out(
        "Epoch {:3}/{:3}: {} {}/{} [{:02}:{:02}<00:00, {:5.2f}it/s, loss: {:.4f}, acc: {:.2f}%, "
        "lr: {:.4f}]",
        epoch.epoch, epochs_, bar, steps_, steps_, whole / 60, whole % 60,
        static_cast<double>(steps_) / std::max(seconds_, 1e-9), epoch.train_loss, 100 * accuracy,
        epoch.learning_rate);
    steps_ = 0;
    seconds_ = 0;
    std::vector<std::pair<const char*, double>> scalars{{"train/loss", epoch.train_loss},
                                                        {"train/accuracy", accuracy},
                                                        {"train/lr", epoch.learning_rate}};
    if (const auto& scores = epoch.validation) {
      log_.out("{:13}: {} val_loss: {:.4f}, val_acc: {:.2f}%", "", bar, scores->loss,
               100 * hits_in(*scores).top1);
      scalars.insert(scalars.end(),
                     {{"val/loss", scores->loss}, {"val/accuracy", hits_in(*scores).top1}});
    }
    if (!summaries_) return;
    for (const auto& [tag, value] : scalars) summaries_->add_scalar(epoch.epoch, tag, value);
    summaries_->flush();
  }

  void operator()(const auto& /*other*/) {}

 private:
  const Log& log_;
  std::unique_ptr<EventFile> summaries_;
  Index epochs_ = 0;
  Index steps_ = 0;
  double seconds_ = 0;
  Stopwatch clock_;
};

class Example final : public Script {
 public:
  // Where a flag has a second name, that is the one on kfac-pytorch's main branch.
  explicit Example(const Words& arguments) {
    flags.honour(
        "data-dir=/tmp/cifar10 log-dir=./logs/torch_cifar10 checkpoint-freq=10 no-cuda? fp16? "
        "seed=42 "
        "model=resnet32 batch-size=128 batches-per-allreduce=1 epochs=100 base-lr=0.1 "
        "lr-decay+=35,75,90 warmup-epochs=5 momentum=0.9 weight-decay=5e-4 "
        "kfac-update-freq|kfac-inv-update-steps=10 kfac-cov-update-freq|kfac-factor-update-steps=1 "
        "kfac-update-freq-alpha|kfac-update-steps-alpha=10 "
        "kfac-update-freq-decay|kfac-update-steps-decay+ use-inv-kfac|kfac-inv-method? "
        "stat-decay|kfac-factor-decay=0.95 damping|kfac-damping=0.003 "
        "damping-alpha|kfac-damping-alpha=0.5 damping-decay|kfac-damping-decay+ "
        "kl-clip|kfac-kl-clip=0.001 skip-layers|kfac-skip-layers+ "
        "kfac-comm-method|kfac-strategy=comm-opt kfac-grad-worker-fraction=0.25");
    flags.note("checkpoint-format", "checkpoints are checkpoints/step-N.safetensors in --log-dir.");
    flags.note("val-batch-size=128", "validation runs at --batch-size, with the same result.");
    flags.note("backend=nccl local_rank|local-rank=0",
               "MPI numbers the ranks, and NCCL joins their GPUs.");
    flags.note("coallocate-layer-factors|kfac-colocate-factors?=true",
               "a layer's factors are always on one rank.");
    parse_as_argparse(flags, arguments);
  }

  NativeCommand translate(const ToolContext& context, Words& notices) override {
    NativeCommand command(Command::train);
    const bool half = flags.on("fp16");
    set_device(command, flags.on("no-cuda") ? backend_named("cpu") : *context.device,
               half ? "fp16" : "fp32");
    if (half) command.set_all("--loss-scale 65536 --loss-scale-interval 2000");
    if (Flag* model = flags.find("model"); model->value) model->value = lowercase(*model->value);
    command.set("model", "kfac_" + flags.choice("model", {"resnet20", "resnet32", "resnet44",
                                                          "resnet56", "resnet110"}));
    command.set("data", data_source(notices), "--data-dir");
    command.set_all(
        "--classes 10 --image-size 32 --channels 3 --crop-ratio 1 --mean 0.4914,0.4822,0.4465 "
        "--std 0.2023,0.1994,0.2010 --augment crop-flip --pad 4 --train-accuracy --extend");
    for (const char* same : {"seed", "batch-size", "epochs", "momentum", "weight-decay"})
      command.take(same, flags, same);
    command.take("accumulate", flags, "batches-per-allreduce");
    command.take("out", flags, "log-dir");
    command.set("checkpoint-every", fmt::format("{}epochs", flags.count("checkpoint-freq")),
                "--checkpoint-freq");
    command.set("keep-checkpoints", keep_all);
    choose_rates(command, static_cast<double>(context.ranks));
    const bool kfac = flags.count("kfac-update-freq", 0) > 0;
    command.set("optimizer", kfac ? "kfac" : "sgd");
    if (kfac) choose_kfac(command, notices);
    return command;
  }

  int run(NativeRun& native) override {
    World& world = native.world();
    native.log().out("rank = {}, world_size = {}, device_ids = {}", world.rank(), world.size(),
                     world.local_rank());
    Printer printer(native.log());
    RunSetup setup = native.prepare([&](const Event& happened) {
      if (world.leads()) std::visit(printer, happened);
    });
    if (world.leads()) printer.print_layers(*setup.network);
    const TrainingOutcome outcome = native.train(setup);
    if (world.leads()) printer.print_time();
    return exit_code_of(outcome);
  }

 private:
  std::string data_source(Words& notices) {
    const std::filesystem::path folder = flags.text("data-dir").value_or(".");
    std::error_code ignored;
    if (std::filesystem::exists(folder / "train", ignored) ||
        holds_containers(folder, ContainerFormat::cifar))
      return folder;
    notices.push_back(fmt::format(
        "--data-dir {}: holds no CIFAR-10, so the cache's copy is used, and fetched if need be.",
        folder.string()));
    return "cifar10";
  }

  // The tool keeps the rate constant within an epoch, in the warm-up too, so a step schedule gives
  // it exactly.
  void choose_rates(NativeCommand& command, double ranks) {
    const double base = flags.number("base-lr") * flags.number("batches-per-allreduce");
    const double warmup = flags.number("warmup-epochs", 0, 10'000);
    const std::vector<double> drops = flags.reals("lr-decay", max_epochs);
    const auto rate_in = [&](double epoch) {
      const auto passed = std::ranges::count_if(drops, [&](double drop) { return drop <= epoch; });
      return round_rate(epoch < warmup ? base * (1 + epoch * (ranks - 1) / warmup)
                                       : base * ranks * std::pow(0.1, passed));
    };
    std::set<double> candidates;
    for (const double drop : drops) candidates.insert(std::ceil(drop));
    for (int epoch = 1; epoch < warmup + 1; ++epoch) candidates.insert(epoch);
    std::vector<double> epochs;
    std::vector<double> rates;
    for (const double epoch : candidates) {
      if (epoch == 0 || rate_in(epoch) == rate_in(epoch - 1)) continue;
      epochs.push_back(epoch);
      rates.push_back(rate_in(epoch));
    }
    command.set("lr", rate_in(0), "--base-lr");
    command.set("warmup-epochs", 0);
    command.set("schedule", rates.empty() ? "constant" : "step");
    if (rates.empty()) return;
    command.set("decay-epochs", epochs, "--lr-decay");
    command.set("decay-rates", rates);
  }

  void choose_kfac(NativeCommand& command, Words& notices) {
    command.set("kfac-scaling", "v0.3.2");
    command.set("kfac-method", flags.on("use-inv-kfac") ? "inverse" : "eigen");
    command.take("kfac-inverse-interval", flags, "kfac-update-freq");
    command.take("kfac-factor-interval", flags, "kfac-cov-update-freq");
    command.take("kfac-factor-decay", flags, "stat-decay");
    command.take("kfac-damping", flags, "damping");
    command.take("kfac-kl-clip", flags, "kl-clip");
    for (const auto& [ours, theirs] :
         {std::pair<std::string, std::string>("kfac-interval", "kfac-update-freq"),
          {"kfac-damping", "damping"}}) {
      std::vector<double> epochs = flags.reals(theirs + "-decay");
      if (epochs.empty()) continue;
      std::ranges::sort(epochs);
      command.set(ours + "-epochs", epochs, "--" + theirs + "-decay");
      command.take(ours + "-factor", flags, theirs + "-alpha");
    }
    const std::string method =
        flags.choice("kfac-comm-method", {"comm-opt", "mem-opt", "hybrid-opt", "hybrid_opt"});
    const bool hybrid = method.starts_with("hybrid");
    command.set("kfac-placement", hybrid ? "hybrid" : method);
    if (hybrid) command.take("kfac-worker-fraction", flags, "kfac-grad-worker-fraction");
    choose_skipped(command, notices);
  }

  void choose_skipped(NativeCommand& command, Words& notices) {
    const std::map<std::string, std::string> classes{{"conv2d", "conv"},
                                                     {"linear", "linear"},
                                                     {"basicblock", "layer*"},
                                                     {"sequential", "layer*"}};
    Words skipped;
    for (const std::string& name : flags.list("skip-layers")) {
      const auto found = classes.find(lowercase(name));
      if (found != classes.end()) {
        skipped.push_back(found->second);
      } else if (name.starts_with("layer") || name.starts_with("conv")) {
        flags.reject("skip-layers",
                     "takes class names, such as Linear. For single layers, use --native "
                     "kfac-skip=layer1.*.");
      } else {
        notices.push_back(fmt::format(
            "--skip-layers {}: no effect, as K-FAC covers no layer of that class here.", name));
      }
    }
    if (!skipped.empty()) command.set("kfac-skip", join(skipped, ","), "--skip-layers");
  }
};

}  // namespace
}  // namespace torch_cifar

std::unique_ptr<Script> open_torch_cifar10(const Words& arguments) {
  return std::make_unique<torch_cifar::Example>(arguments);
}

}  // namespace residua::compat
