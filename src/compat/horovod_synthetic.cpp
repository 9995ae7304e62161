// Stands in for Horovod's examples pytorch_synthetic_benchmark.py and
// tensorflow2_synthetic_benchmark.py, which have the same flags and print the same lines.
#include <cmath>

#include "base/text.h"
#include "bench/statistics.h"
#include "compat/tools.h"
#include "report/bench_csv.h"
#include "report/json.h"

namespace residua::compat {
namespace horovod_synthetic {
namespace {

enum class Framework { pytorch, tensorflow };

/// Maps the name of each of the framework's models that we have to our name for it.
std::map<std::string, std::string> models_of(Framework framework) {
  if (framework == Framework::tensorflow) {
    // Keras's ResNets are the original ones, which stride in a block's first convolution.
    return {{"ResNet50", "resnet50_v1"},
            {"ResNet101", "resnet101_v1"},
            {"ResNet152", "resnet152_v1"},
            {"VGG16", "vgg16"},
            {"VGG19", "vgg19"},
            {"DenseNet121", "densenet121"},
            {"DenseNet169", "densenet169"},
            {"DenseNet201", "densenet201"},
            {"MobileNetV2", "mobilenetv2_100"},
            {"EfficientNetB0", "efficientnet_b0"}};
  }
  std::map<std::string, std::string> models{{"mobilenet_v2", "mobilenetv2_100"},
                                            {"mobilenet_v3_small", "mobilenetv3_small_100"},
                                            {"mobilenet_v3_large", "mobilenetv3_large_100"}};
  for (const std::string_view name :
       split("resnet18 resnet34 resnet50 resnet101 resnet152 resnext50_32x4d resnext101_32x8d "
             "wide_resnet50_2 vgg11 vgg16 vgg19 densenet121 densenet161 densenet169 densenet201 "
             "efficientnet_b0 efficientnet_b1 efficientnet_b2 efficientnet_b3 efficientnet_b4 "
             "convnext_tiny convnext_small convnext_base",
             ' ')) {
    models.emplace(name, name);
  }
  return models;
}

class Benchmark final : public Script {
 public:
  Benchmark(Framework framework, const Words& arguments) : framework_(framework) {
    flags.honour(
        "fp16-allreduce? batch-size=32 num-warmup-batches=10 num-batches-per-iter=10 num-iters=10 "
        "no-cuda?");
    flags.honour(framework == Framework::pytorch ? "model=resnet50" : "model=ResNet50");
    if (framework == Framework::pytorch)
      flags.refuse("use-adasum?", "gradients are averaged, which costs less. Leave it out.");
    parse_as_argparse(flags, arguments);
  }

  NativeCommand translate(const ToolContext& context, Words& /*notices*/) override {
    NativeCommand command(Command::bench);
    const BackendEntry& device = flags.on("no-cuda") ? backend_named("cpu") : *context.device;
    device_ = device.is_gpu ? "GPU" : "CPU";
    set_device(command, device, "fp32");
    const std::map<std::string, std::string> models = models_of(framework_);
    Words names;
    for (const auto& [theirs, ours] : models) names.push_back(theirs);
    command.set("model", models.at(flags.choice("model", names)), "--model");
    command.take("batch-size", flags, "batch-size");
    command.set_all("--image-size 224 --optimizer sgd --momentum 0 --weight-decay 0");
    const bool pytorch = framework_ == Framework::pytorch;
    command.set("lr", round_rate(0.01 * static_cast<double>(pytorch ? context.ranks : 1)));
    if (flags.on("fp16-allreduce")) command.set("compress", "fp16");
    // TensorFlow's script takes one step more, to broadcast the weights. Our first step is the
    // audited one, so there is always one.
    warmup_steps_ =
        std::max<Index>(flags.count("num-warmup-batches", 0, max_steps) + (pytorch ? 0 : 1), 1);
    steps_per_iteration_ = flags.count("num-batches-per-iter", 1, max_steps);
    command.set("untimed-steps", warmup_steps_, "--num-warmup-batches");
    command.set("steps", flags.count("num-iters", 1, 1'000'000) * steps_per_iteration_,
                "--num-iters");
    return command;
  }

  int run(NativeRun& native) override {
    const int ranks = native.world().size();
    const auto say = [&](const std::string& line) {
      if (native.world().leads()) native.log().out("{}", line);
    };
    RunSetup setup = native.prepare(no_events);
    const Index batch = setup.settings.batch.size;
    say(fmt::format("Model: {}", flags.text("model").value()));
    say(fmt::format("Batch size: {}", batch));
    say(fmt::format("Number of {}s: {}", device_, ranks));
    say("Running warmup...");
    std::vector<double> speeds;
    Stopwatch clock;
    const BenchOutcome outcome =
        run_benchmark(setup, [&](const StepOutcome& step, const RankTimes& /*times*/) {
          const Index timed = step.step + 1 - warmup_steps_;
          if (timed < 0 || timed % steps_per_iteration_ != 0) return;
          const double seconds = clock.lap();
          if (timed == 0) {
            say("Running benchmark...");
            return;
          }
          speeds.push_back(static_cast<double>(batch * steps_per_iteration_) / seconds);
          say(fmt::format("Iter #{}: {:.1f} img/sec per {}", speeds.size() - 1, speeds.back(),
                          device_));
        });
    native.finish(bench_json(outcome), bench_csv({&outcome, 1}));
    NativeRun::require_pass(outcome.checks);
    const double mean = mean_of(speeds);
    double squares = 0;
    for (const double speed : speeds) squares += (speed - mean) * (speed - mean);
    // The scripts give 1.96 deviations of the iterations, and not of their mean.
    const double spread = 1.96 * std::sqrt(squares / static_cast<double>(speeds.size()));
    say(fmt::format("Img/sec per {}: {:.1f} +-{:.1f}", device_, mean, spread));
    say(fmt::format("Total img/sec on {} {}(s): {:.1f} +-{:.1f}", ranks, device_, ranks * mean,
                    ranks * spread));
    return 0;
  }

 private:
  Framework framework_;
  std::string device_;
  Index warmup_steps_ = 0;
  Index steps_per_iteration_ = 0;
};

}  // namespace
}  // namespace horovod_synthetic

std::unique_ptr<Script> open_pytorch_synthetic(const Words& arguments) {
  return std::make_unique<horovod_synthetic::Benchmark>(horovod_synthetic::Framework::pytorch,
                                                        arguments);
}

std::unique_ptr<Script> open_tensorflow_synthetic(const Words& arguments) {
  return std::make_unique<horovod_synthetic::Benchmark>(horovod_synthetic::Framework::tensorflow,
                                                        arguments);
}

}  // namespace residua::compat
