// The expected figures are worked out from each tool's own formulas.
#include <numbers>

#include "compat/tf_cnn/printer.h"
#include "support/tools.h"

namespace residua::testing {
namespace {

using ::testing::AllOf;
using ::testing::Not;

const char* const classifier = "classifier_trainer --mode=train_and_eval --data_dir=d ";

TEST(ToolRecipes, HaveTheirToolsParameterCounts) {
  const std::map<std::string, Index> tf_cnn{{"resnet50", 25'559'081},
                                            {"resnet50_v1.5", 25'559'081},
                                            {"resnet101", 44'551'209},
                                            {"resnet152", 60'194'857},
                                            {"resnet50_v2", 25'536'361},
                                            {"resnet101_v2", 44'511'081},
                                            {"resnet152_v2", 60'139'369},
                                            {"official_resnet50", 25'559'081},
                                            {"trivial", 227 * 227 * 3 + 1 + 2 * 4096 + 4097 * 1001},
                                            {"resnet20 --data_name=cifar10", 269'722 + 65}};
  for (const auto& [name, count] : tf_cnn)
    EXPECT_EQ(parameters_of("tf_cnn_benchmarks --model " + name), count) << name;
  EXPECT_THAT(native_of("tf_cnn_benchmarks --model=resnet50"), HasSubstr("tf_resnet50_v1 "));
  for (const char* line : {"resnet", "resnet_ctl", classifier})
    EXPECT_EQ(parameters_of(line), 25'557'032) << line;
  for (const auto& [layers, count] :
       {std::pair(20, 269'722), {32, 464'154}, {44, 658'586}, {56, 853'018}, {110, 1'727'962}}) {
    EXPECT_EQ(parameters_of(fmt::format("torch_cifar10_resnet --model resnet{}", layers)), count);
  }
}

TEST(ToolRecipes, TfCnnBenchmarksRates) {
  // At batch 128, five epochs are 50,045 steps, thirty 300,273 and ninety 900,820.
  expect_rates("tf_cnn_benchmarks --model=resnet50 --batch_size=32 --variable_update=horovod", 4,
               {{0, 0},
                {100, 0.064 * 100 / 50'045},
                {50'045, 0.064},
                {300'273, 0.064},
                {300'274, 0.0064},
                {900'820, 6.4e-5},
                {900'821, 6.4e-6}});
  expect_rates(
      "tf_cnn_benchmarks --model=resnet50 --batch_size=256 --num_gpus=8 "
      "--variable_update=replicated",
      8, {{4000, 0.128}});
  expect_rates(
      "tf_cnn_benchmarks --model=resnet50 --batch_size=256 --num_gpus=8 --resnet_base_lr=0.05", 8,
      {{4000, 0.4}});
  expect_rates("tf_cnn_benchmarks --model=official_resnet50", 1, {{0, 0.05}, {300'274, 0.005}});
  for (const std::string model : {"vgg16", "alexnet", "googlenet", "inception3", "inception4"})
    expect_rates("tf_cnn_benchmarks --model=" + model, 1, {{0, 0.005}, {9'000'000, 0.005}});
  expect_rates("tf_cnn_benchmarks --model=resnet56 --data_name=cifar10", 1,
               {{0, 0.1},
                {82 * 390, 0.1},
                {82 * 390 + 1, 0.01},
                {123 * 390 + 1, 0.001},
                {300 * 390 + 1, 0.0002}});
  const std::string cifar = "tf_cnn_benchmarks --data_name=cifar10 --batch_size=128 ";
  expect_rates(cifar +
                   "'--piecewise_learning_rate_schedule=0.3;2;0.2;8;0.25' "
                   "--num_learning_rate_warmup_epochs=1",
               1, {{39, 0.03}, {780, 0.3}, {781, 0.2}, {3124, 0.2}, {3125, 0.25}});
  expect_rates(cifar +
                   "--init_learning_rate=1 --num_epochs_per_decay=2.5 "
                   "--learning_rate_decay_factor=0.5 --minimum_learning_rate=0.1",
               1, {{975, 1}, {976, 0.5}, {3 * 976 - 1, 0.25}, {3 * 976, 0.125}, {4 * 976, 0.1}});
}

TEST(ToolRecipes, ResnetNRates) {
  constexpr Index epoch = 625;
  for (const char* line : {"resnet -i 90 -u epoch", "resnet_ctl --num_iter=400 --data_dir=d"}) {
    expect_rates(line, 8,
                 {{0, 0},
                  {399, 0.8 * 399 / (5 * epoch)},
                  {5 * epoch, 0.8},
                  {30 * epoch, 0.8},
                  {30 * epoch + 1, 0.08},
                  {60 * epoch + 1, 0.008},
                  {80 * epoch + 1, 0.0008}},
                 epoch);
  }
}

TEST(ToolRecipes, ClassifierTrainerRates) {
  const std::string with =
      std::string(classifier) + "--params_override=train_dataset.batch_size=512,";
  expect_rates(with, 1,
               {{0, 0},
                {2502, 0.04},
                {5 * 2502, 0.2},
                {30 * 2502, 0.2},
                {30 * 2502 + 1, 0.02},
                {80 * 2502 + 1, 0.0002}});
  // The plateaus do not follow initial_lr, which Intel's patch does not scale. Its steps round up.
  expect_rates(with, 2, {{1252, 0.02}, {5 * 1252, 0.4}, {30 * 1251, 0.4}, {30 * 1251 + 1, 0.04}});
  const std::string rate = with + "model.learning_rate.";
  expect_rates(rate + "name=cosine_with_warmup,train.epochs=9", 1,
               {{2502, 0.04}, {6 * 2502, 0.1 * (1 + std::cos(std::numbers::pi / 4))}});
  expect_rates(
      rate +
          "name=exponential,model.learning_rate.decay_epochs=2,model.learning_rate.decay_rate=0.5",
      1, {{7 * 2502, 0.2 * std::pow(0.5, 3.5)}});
  const auto polynomial = [](double step) {
    return (10.8 - 1e-4) * std::pow(1 - (step - 6260) / (42 * 1252 - 6260 + 1), 2) + 1e-4;
  };
  expect_rates(rate + "name=polynomial,model.learning_rate.initial_lr=10.8,train.epochs=42", 2,
               {{0, 0},
                {626, 1.08},
                {6260, 10.8},
                {30'000, polynomial(30'000)},
                {52'583, polynomial(52'583)}});
  expect_rates(rate + "name=polynomial,model.learning_rate.initial_lr=null", 32, {{5 * 79, 25}});
}

TEST(ToolRecipes, KfacRates) {
  constexpr Index epoch = 97;
  expect_rates("torch_cifar10_resnet", 4,
               {{0, 0.1},
                {epoch - 1, 0.1},
                {epoch, 0.16},
                {2 * epoch, 0.22},
                {3 * epoch, 0.28},
                {4 * epoch, 0.34},
                {5 * epoch, 0.4},
                {35 * epoch - 1, 0.4},
                {35 * epoch, 0.04},
                {90 * epoch, 0.0004}},
               epoch);
  expect_rates("torch_cifar10_resnet --batches-per-allreduce 2 --lr-decay 1 7 --warmup-epochs 2", 2,
               {{0, 0.2}, {epoch, 0.3}, {2 * epoch, 0.04}, {7 * epoch, 0.004}}, epoch);
}

TEST(ToolRecipes, KeepTheirOptimizersAndGradients) {
  EXPECT_THAT(
      native_of("tf_cnn_benchmarks --optimizer=momentum --use_fp16 --variable_update=horovod", {2}),
      AllOf(HasSubstr("--gradients sum"), HasSubstr("--nesterov"),
            HasSubstr("--loss-scale 128 --loss-scale-interval 0")));
  EXPECT_THAT(native_of("tf_cnn_benchmarks --num_gpus=2", {2}), Not(HasSubstr("--gradients")));
  EXPECT_THAT(native_of("tf_cnn_benchmarks", {2}), HasSubstr("--gradients own"));
  EXPECT_THAT(native_of("resnet"),
              HasSubstr("--lr-in-momentum --weight-decay 0.0002 --no-decay norm"));
  EXPECT_THAT(native_of("torch_cifar10_resnet --kfac-strategy hybrid-opt --skip-layers Linear "
                        "--damping-decay 40 20"),
              AllOf(HasSubstr("--kfac-method eigen --kfac-scaling v0.3.2"),
                    HasSubstr("--kfac-damping-epochs 20,40"),
                    HasSubstr("--kfac-skip linear --kfac-placement hybrid")));
  EXPECT_THAT(native_of("torch_cifar10_resnet --kfac-update-freq 0"), Not(HasSubstr("--kfac")));
}

TEST(ToolRecipes, AGpuThatIsPresentIsAskedForByName) {
  const compat::ToolContext gpu{1, &backend_named("cuda")};
  EXPECT_THAT(native_of("resnet --data_dir=d --dali_mode", gpu),
              AllOf(HasSubstr("--decode gpu"), HasSubstr("--device cuda")));
  EXPECT_THAT(native_of("tf_cnn_benchmarks", gpu),
              HasSubstr("--device cuda --precision fp32 --allow-tf32"));
  EXPECT_THAT(native_of("tf_cnn_benchmarks --device=cpu", gpu), HasSubstr("--device cpu"));
  EXPECT_THAT(native_of("resnet --data_dir=d --dali_mode", {1, &backend_named("xpu")}),
              AllOf(HasSubstr("--device xpu"), Not(HasSubstr("--decode gpu")),
                    Not(HasSubstr("--allow-tf32"))));
  const compat::Translation without = translated("resnet --data_dir=d --dali_mode=GPU");
  EXPECT_FALSE(without.command.request().has("decode"));
  EXPECT_THAT(without.notices, ElementsAre(HasSubstr("decoded on the CPU")));
}

TEST(ToolRecipes, RefuseWhatWouldChangeTheResult) {
  const std::string with = std::string(classifier) + "--params_override=";
  const std::map<std::string, std::string> refusals{
      {"tf_cnn_benchmarks --model=overfeat", "--model=overfeat"},
      {"tf_cnn_benchmarks --model=resnet20", "--data_name=imagenet"},
      {"tf_cnn_benchmarks --job_name=worker", "gRPC"},
      {"tf_cnn_benchmarks --variable_update=distributed_replicated", "gRPC"},
      {"tf_cnn_benchmarks --fp16_vars", "--fp16_vars"},
      {"tf_cnn_benchmarks --num_batches=1 --num_epochs=1", "Keep one"},
      {"tf_cnn_benchmarks --data_dir=d --resize_method=area", "bicubic"},
      {"tf_cnn_benchmarks --momentum=7 --optimizer=momentum", "--momentum 7"},
      {"tf_cnn_benchmarks '--piecewise_learning_rate_schedule=1;2'", "rising whole epochs"},
      {"tf_cnn_benchmarks --eval", "--train_dir"},
      {"tf_cnn_benchmarks --num_gpus=4", "4 devices"},
      {"tf_cnn_benchmarks --native top-k=2", "does not apply"},
      {"tf_cnn_benchmarks --native nosuch=1", "--native nosuch"},
      {"resnet --precision=bf16", "fp16, fp32"},
      {"resnet --predict", "--export_dir"},
      {"classifier_trainer --mode=train", "train_and_eval"},
      {std::string(classifier) + "--model_type=efficientnet", "efficientnet"},
      {with + "train.epoch=1", "Did you mean train.epochs?"},
      {with + "train=1", "under train"},
      {with + "train.epochs=[1]", "one plain value"},
      {with + "model.optimizer.lookahead=True", "Lookahead"},
      {with + "model.optimizer.name=lars", "weight_decay: is missing"},
      {with + "validation_dataset.standardize=false", "differs"}};
  for (const auto& [line, words] : refusals)
    EXPECT_THAT(refusal_of(line), HasSubstr(words)) << line;
}

TEST(ToolRecipes, ParamsOverrideTakesEveryForm) {
  const ScratchFolder scratch;
  const std::string base = scratch.write(
      "base.yaml",
      "train: {epochs: 5, steps: 9}\nmodel:\n  learning_rate:\n    warmup_epochs: 0\n");
  const std::string file = scratch.write(
      "more.yaml",
      "train:\r\n  epochs: 3\r\nmodel: {learning_rate: {boundaries: [1], multipliers: [1., 2]}}");
  for (
      const std::string& form :
      {file,
       std::string("train.epochs=3, "
                   "model.learning_rate.boundaries=[1],model.learning_rate.multipliers=[1,2]"),
       std::string(
           R"({"train": {"epochs": 3}, "model": {"learning_rate": {"boundaries": [1], "multipliers": [1, 2]}}})")}) {
    EXPECT_THAT(native_of(fmt::format("{} --config_file={} '--params_override={}'", classifier,
                                      base, form)),
                AllOf(HasSubstr("--epochs 3 --steps-per-epoch 9"), HasSubstr("--lr 128 "),
                      HasSubstr("--decay-rates 256 ")));
  }
}

TEST(TfCnnSpeed, FollowsTheToolsFormulas) {
  // The speeds are 40, 20, 10 and 10.
  const std::vector<double> seconds{0.5, 1, 2, 2};
  const auto [mean, uncertainty, jitter] = compat::tf_cnn::speed_of(seconds, 20, 0);
  EXPECT_DOUBLE_EQ(mean, 20 / 1.375);
  EXPECT_DOUBLE_EQ(uncertainty, std::sqrt(150.0) / 2);
  EXPECT_DOUBLE_EQ(jitter, 1.4826 * 5);
  EXPECT_DOUBLE_EQ(compat::tf_cnn::speed_of(seconds, 20, 0.5).mean,
                   20 * 1.875 / (0.0625 + 0.25 + 1 + 2));
  EXPECT_DOUBLE_EQ(compat::tf_cnn::speed_of({0.5, 1, 2}, 20, 0).jitter, 1.4826 * 10);
}

}  // namespace
}  // namespace residua::testing
