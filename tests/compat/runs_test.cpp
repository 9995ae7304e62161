// The tools as one process. tests/ranks/test_drop_in.py has them under launchers.
#include "base/machine.h"
#include "base/text.h"
#include "support/program.h"
#include "support/tools.h"
#include "weights/model_card.h"
#include "weights/safetensors.h"

namespace residua::testing {
namespace {

using ::testing::IsEmpty;
using ::testing::Not;
using ::testing::SizeIs;

class ToolRuns : public ProgramTest {
 protected:
  ToolRuns() { write_records(scratch, "records"); }

  /// It must succeed. Gives both streams.
  std::string as(const std::string& line) const {  // NOLINT(*-nodiscard)
    const ProgramRun done = run("as " + line, "CUDA_VISIBLE_DEVICES= ");
    EXPECT_EQ(done.exit_code, 0) << line << "\n" << done.err;
    return done.out + done.err;
  }
  [[nodiscard]] bool has(const std::string& file) const {
    return fs::exists(scratch.path() / file);
  }
  [[nodiscard]] std::uint32_t weights_in(const std::string& folder) const {
    return SafetensorsFile::read(scratch.path() / folder / "model.safetensors").checksum();
  }

  const std::string tf_cnn =
      "tf_cnn_benchmarks --model=official_resnet18 --native image-size=32 --batch_size=4 "
      "--num_warmup_batches=1 ";
  const std::string classifier =
      "classifier_trainer --mode=train_and_eval --model_type=resnet --dataset=imagenet "
      "--log_steps=1 "
      "--params_override=train.epochs=1,train.steps=2,evaluation.steps=1,train_dataset.image_size="
      "64,"
      "train_dataset.batch_size=2,validation_dataset.batch_size=2";
};

TEST_F(ToolRuns, AGpuThatIsAskedForByNameIsNeverReplaced) {
  const ProgramRun done =
      run("as " + tf_cnn + "--num_batches=1 --device=GPU", "CUDA_VISIBLE_DEVICES= ");
  EXPECT_EQ(done.exit_code, 1);
  EXPECT_THAT(done.err, HasSubstr("--device cuda: "));
  EXPECT_THAT(done.out, ::testing::Not(HasSubstr("images/sec")));
  EXPECT_THAT(as(tf_cnn + "--device=gpu --print-native"), HasSubstr("--device cuda"));
  EXPECT_THAT(as(tf_cnn + "--print-native"), HasSubstr("--device cpu"));
}

TEST_F(ToolRuns, TfCnnBenchmarksPrintsItsLogAndWritesNothing) {
  const std::string log =
      as("tf_cnn_benchmarks.py --data_name=cifar10 --num_batches 5 --display_every=2 "
         "--print_training_accuracy");
  for (const char* line :
       {"Model:       trivial", "Dataset:     cifar10 \\(synthetic\\)", "Batch size:  32 global",
        "             32 per device", "Devices:     \\['/cpu:0'\\]", "Done warm up",
        "Step\tImg/sec\ttotal_loss\ttop_1_accuracy\ttop_5_accuracy",
        "total images/sec: [0-9]+\\.[0-9]{2}", "device    cpu.*"}) {
    EXPECT_THAT(lines_like(log, line), SizeIs(1)) << line << log;
  }
  EXPECT_THAT(lines_like(log,
                         "[124]\timages/sec: [0-9]+\\.[0-9] \\+/- [0-9]+\\.[0-9] \\(jitter = "
                         "[0-9]+\\.[0-9]\\)(\t[0-9]\\.[0-9]{3}){3}"),
              SizeIs(3));
  EXPECT_THAT(lines_like(log, "-{64}"), SizeIs(2));
  EXPECT_FALSE(has("runs"));
}

TEST_F(ToolRuns, TfCnnBenchmarksSavesResumesAndEvaluates) {
  const std::string data = tf_cnn + "--data_dir=records --optimizer=momentum ";
  as(data + "--train_dir=broken --num_batches=2");
  EXPECT_THAT(as(data + "--train_dir=broken --num_batches=2"), HasSubstr("already has 3 steps"));
  EXPECT_THAT(as(data + "--train_dir=broken --num_batches=8"), HasSubstr("total images/sec"));
  as(data + "--train_dir=whole --num_batches=8");
  EXPECT_EQ(weights_in("broken"), weights_in("whole"));

  const std::string log = as(data +
                             "--train_dir=whole --eval --num_eval_batches=4 --eval_batch_size=3 "
                             "--display_every=2 --eval_dir=scores");
  EXPECT_THAT(lines_like(log, "[24]\t[0-9]+\\.[0-9] examples/sec"), SizeIs(2));
  EXPECT_THAT(
      lines_like(log,
                 "Accuracy @ 1 = [01]\\.[0-9]{4} Accuracy @ 5 = [01]\\.[0-9]{4} \\[12 examples\\]"),
      SizeIs(1));
  EXPECT_FALSE(fs::is_empty(scratch.path() / "scores"));
  EXPECT_THAT(as(data + "--train_dir=whole --forward_only --num_batches=1"),
              HasSubstr("(jitter = 0.0)\t0.000\t"));

  const ProgramRun other = run("as " + data + "--train_dir=whole --weight_decay=0.1");
  EXPECT_EQ(other.exit_code, 2);
  EXPECT_THAT(other.err, HasSubstr("error: --train_dir whole: already holds another run"));
  EXPECT_EQ(run("as " + data + "--train_dir=none --eval").exit_code, 3);
}

TEST_F(ToolRuns, TfCnnBenchmarksFeedsItsNoiseUnnormalisedButResumesOlderRunsAsTheyWere) {
  const std::string flags =
      "tf_cnn_benchmarks --data_name=cifar10 --num_warmup_batches=0 --train_dir=";
  as(flags + "new --num_batches=1");
  const auto statistics = read_card(SafetensorsFile::read(scratch.path() / "new/model.safetensors"))
                              .preprocessing.statistics;
  // Uniform bytes have the mean 127.5 and the deviation 73.9.
  EXPECT_NEAR((127.5 / 255 - statistics.mean[0]) / statistics.deviation[0], 127, 0.1);
  EXPECT_NEAR(73.9 / 255 / statistics.deviation[0], 52.8, 0.1);
  EXPECT_THAT(native_of("tf_cnn_benchmarks --model=vgg16"), HasSubstr("--mean 0.5"));
  as(flags + "old --num_batches=1 --native mean=0.5 --native std=0.5");
  for (const char* folder : {"new", "old"})
    EXPECT_THAT(as(flags + folder + " --num_batches=2"), HasSubstr("total images/sec"));
  EXPECT_THAT(as(flags + "old --num_batches=1 --eval"),
              HasSubstr("Successfully loaded model from old/checkpoints/step-"));
}

TEST_F(ToolRuns, HorovodsSyntheticBenchmarksPrintTheirLines) {
  for (const char* script : {"pytorch_synthetic_benchmark.py --model resnet18",
                             "tensorflow2_synthetic_benchmark --model MobileNetV2"}) {
    const ProgramRun done =
        run(fmt::format("as {} --no-cuda --batch-size 2 --num-warmup-batches 0 --num-iters 2 "
                        "--num-batches-per-iter 2 --native image-size=64 --native json=result.json",
                        script));
    ASSERT_EQ(done.exit_code, 0) << done.err;
    EXPECT_THAT(done.out, ::testing::MatchesRegex(
                              "Model: [a-zA-Z0-9]+\nBatch size: 2\nNumber of CPUs: 1\nRunning "
                              "warmup...\nRunning benchmark...\n"
                              "Iter #0: [0-9.]+ img/sec per CPU\nIter #1: [0-9.]+ img/sec per CPU\n"
                              "Img/sec per CPU: [0-9.]+ \\+-[0-9.]+\nTotal img/sec on 1 "
                              "CPU\\(s\\): [0-9.]+ \\+-[0-9.]+\n"));
    EXPECT_EQ(nlohmann::json::parse(scratch.read("result.json"))["steps"], 4);
  }
  EXPECT_THAT(native_of("pytorch_synthetic_benchmark --fp16-allreduce", {.ranks = 4}),
              ::testing::AllOf(HasSubstr("--model resnet50 "), HasSubstr("--lr 0.04"),
                               HasSubstr("--compress fp16"), HasSubstr("--steps 100")));
  EXPECT_THAT(native_of("tensorflow2_synthetic_benchmark", {.ranks = 4}),
              ::testing::AllOf(HasSubstr("--model resnet50_v1"), HasSubstr("--lr 0.01"),
                               HasSubstr("--untimed-steps 11")));
  EXPECT_THAT(refusal_of("pytorch_synthetic_benchmark --use-adasum"), HasSubstr("averaged"));
  EXPECT_THAT(refusal_of("pytorch_synthetic_benchmark --model alexnet"), HasSubstr("--model"));
}

TEST_F(ToolRuns, GpustatWebBecomesAMonitorThatThisHostServes) {
  EXPECT_THAT(
      as("python -m gpustat_web a --port 8080 b:22 localhost --interval=2 --print-native"),
      HasSubstr(fmt::format(
          "residua launch -np 3 -H {}:1,a:1,b:1 monitor --serve 0.0.0.0:8080 --interval 2\n",
          host_name())));
  EXPECT_THAT(as("gpustat-web --ssh-port 1212 a --print-native"),
              HasSubstr("-p 1212 monitor --serve 0.0.0.0:48109"));
  expect_error("as gpustat_web a:1 b:2", 2, "~/.ssh/config");
  expect_error("as gpustat_web --ssl-certfile x a", 2, "no TLS");
  expect_error("as gpustat_web 'a;b'", 2, "not a host's name");
}

TEST_F(ToolRuns, TorchrunsRendezvousNeedsNoNodeRankInABatchJob) {
  const std::string line =
      "as torchrun --nnodes=2 --nproc_per_node=gpu --rdzv_backend=c10d --rdzv_endpoint=first:29400 "
      "torch_cifar10_resnet.py";
  scratch.write("nodes", fmt::format("first\nfirst\n{}\n", host_name()));
  for (const char* job : {"PBS_NGPUS=8 PBS_NODEFILE=nodes", "PBS_NGPUS=8 PBS_JOBID=1 PBS_NODENUM=1",
                          "SLURM_GPUS=8 SLURM_JOB_NUM_NODES=2 SLURM_NODEID=1"}) {
    const ProgramRun done = run(line, job);
    EXPECT_EQ(done.exit_code, 0) << done.err;
    EXPECT_THAT(done.err, HasSubstr("node 0 starts this node's ranks"));
  }
  EXPECT_THAT(run(line + " --print-native", "PBS_NGPUS=8 PBS_NODEFILE=nodes").out,
              HasSubstr("launch -np 8"));
}

TEST_F(ToolRuns, TfCnnBenchmarksEvaluatesDuringTraining) {
  const std::string flags = tf_cnn +
                            "--data_dir=records --num_batches=5 --num_eval_batches=1 "
                            "--eval_during_training_every_n_steps=2 ";
  const auto milestones = [&](const std::string& more) {
    return lines_like(as(flags + more), "(Running .*eval|Resum|Done with|Stopping|total).*");
  };
  EXPECT_THAT(milestones(""),
              ElementsAre("Running evaluation at global_step 3", "Resuming training",
                          "Running evaluation at global_step 5", "Resuming training",
                          "Done with training", "Running final evaluation at global_step 6"));
  EXPECT_THAT(milestones("--stop_at_top_1_accuracy=0"),
              ElementsAre("Running evaluation at global_step 3", HasSubstr("Stopping"),
                          "Done with training"));
}

TEST_F(ToolRuns, TheNativeCommandDoesTheSame) {
  const std::string flags =
      tf_cnn + "--data_dir=records --num_batches=2 --optimizer=rmsprop --distortions ";
  as(flags + "--train_dir=theirs");
  const std::string line = run("as " + flags + "'--train_dir=our $own' --print-native").out;
  ASSERT_TRUE(line.starts_with("residua train "));
  EXPECT_FALSE(has("our $own"));
  EXPECT_EQ(run(std::string(trim(line.substr(8)))).exit_code, 0);
  EXPECT_EQ(weights_in("our $own"), weights_in("theirs"));
}

TEST_F(ToolRuns, LaunchersPrintAllOfTheNativeCommand) {
  const std::string line = as("horovodrun --print-native -np 2 -i key --tcp tf_cnn_benchmarks.py");
  EXPECT_THAT(lines_like(line, "NCCL_IB_DISABLE=1 .*residua launch -np 2 --ssh-key key train .*"),
              SizeIs(1));
  EXPECT_THAT(as("torchrun --nnodes=2:2 --nproc_per_node=3 --node_rank=1 torch_cifar10_resnet.py "
                 "--print-native"),
              HasSubstr("residua launch -np 6 train "));
}

TEST_F(ToolRuns, TorchrunLearnsItsNodeFromSlurm) {
  const ProgramRun done =
      run("as torchrun --nnodes=2 --rdzv_backend=c10d torch_cifar10_resnet.py",
          "SLURM_JOB_ID=1 SLURM_JOB_NUM_NODES=2 SLURM_PROCID=1 SLURM_STEP_NUM_TASKS=2 ");
  EXPECT_EQ(done.exit_code, 0);
  EXPECT_THAT(done.err, HasSubstr("node 0 starts this node's ranks"));
}

TEST_F(ToolRuns, SayWhenNoCheckpointIsLoaded) {
  scratch.write("old/model.ckpt-5000.index", "theirs");
  const std::string flags = tf_cnn + "--train_dir=old --num_batches=1 ";
  EXPECT_THAT(as(flags + "--forward_only"), HasSubstr("the weights are random"));
  EXPECT_THAT(as(flags), HasSubstr("the old tool's checkpoints"));
  EXPECT_THAT(as(flags), Not(HasSubstr("the old tool's checkpoints")));
}

TEST_F(ToolRuns, ClassifierTrainerKeepsItsInputAndGivesNoFiguresWithoutAStep) {
  scratch.write("run/params.yaml", "# Mine\ntrain: {epochs: 1}\n");
  const std::string flags =
      classifier + ",train_dataset.builder=synthetic,validation_dataset.builder=synthetic";
  EXPECT_THAT(as(flags + " --model_dir=run --config_file=run/params.yaml"), HasSubstr("Run stats"));
  EXPECT_TRUE(has("run/params.yaml.orig"));
  const std::string again = as(flags + " --model_dir=run");
  EXPECT_THAT(again, HasSubstr("already has 2 steps"));
  EXPECT_THAT(again, Not(HasSubstr("Run stats")));
  EXPECT_THAT(
      run("as " + flags + ",train.callbacks.enable_checkpoint_and_export=false --model_dir=run")
          .err,
      HasSubstr("must be true to resume"));
}

TEST_F(ToolRuns, ALossThatIsNotFiniteFailsTheRun) {
  const ProgramRun done = run("as " + tf_cnn + "--init_learning_rate=1e30 --num_batches=9");
  EXPECT_EQ(done.exit_code, 1);
  EXPECT_THAT(done.err, HasSubstr("Lower --init_learning_rate"));
  EXPECT_THAT(done.out, Not(HasSubstr("total images/sec")));
}

TEST_F(ToolRuns, ALinkActsAsTheToolThatItIsNamedAfter) {
  const ProgramRun done = run(
      "--model=vgg16 --print-native",
      R"(link() { ln -s "$1" tf_cnn_benchmarks.py; shift; ./tf_cnn_benchmarks.py "$@"; }; link )");
  EXPECT_THAT(done.out, HasSubstr("residua train --model vgg16 "));
}

TEST_F(ToolRuns, ResnetNResumesExportsAndPredicts) {
  const std::string flags =
      " --native image-size=32 -b 8 -u epoch --data_dir=records --display_every=2 --log_dir=log1 "
      "--export_dir=out --tensorboard_dir=board ";
  const std::string first = as("resnet_ctl" + flags + "-i 1");
  const char* scores =
      "loss: [0-9.]+ - top1: [0-9.]+ - top5: [0-9.]+ - val_loss: [0-9.]+ - val_top1: [0-9.]+ - "
      "val_top5: [0-9.]+";
  for (const char* line :
       {"Script arguments:", "  --batch_size=8", "Initializing from scratch\\.",
        "global_step: 2 images_per_sec: [0-9]+\\.[0-9]", "epoch: 0 time_taken: [0-9]+\\.[0-9]",
        scores, "Saved checkpoint for epoch 1: log1/.*",
        "The model is saved to out/model.safetensors"}) {
    EXPECT_THAT(lines_like(first, line), SizeIs(1)) << line << first;
  }
  const std::string second = as("resnet" + flags + "-i 2");
  EXPECT_THAT(lines_like(second, "(Restored from|Epoch|global_step|3/3).*"),
              ElementsAre(HasSubstr("step-000000003"), "Epoch 2/2", HasSubstr("global_step: 4 "),
                          HasSubstr("global_step: 6 "), HasSubstr(" - val_top5: ")));
  EXPECT_TRUE(has("out/model.onnx") && has("board/validation"));
  EXPECT_EQ(weights_in("out"), weights_in("log1"));
  EXPECT_THAT(as("resnet --predict --export_dir=out --dali_mode=GPU -b 2"),
              HasSubstr("The loaded model predicts 6 images."));
  EXPECT_THAT(lines_like(as("resnet --predict --export_dir=out --data_dir=records -b 4"),
                         "records/validation.*\t.*"),
              SizeIs(6));
}

TEST_F(ToolRuns, ClassifierTrainerReadsEveryBuilderAndExports) {
  scratch.write(
      "tfds/imagenet2012/5.1.0/dataset_info.json",
      R"({"name": "imagenet2012", "splits": [{"name": "train", "shardLengths": ["4"]}, {"name": "validation", "shardLengths": ["4"]}]})");
  scratch.write(
      "tfds/imagenet2012/5.1.0/features.json",
      R"({"featuresDict": {"features": {"image/class/label": {"classLabel": {"numClasses": "1000"}}, "image/encoded": {"image": {}}}}})");
  for (const char* split : {"train", "validation"}) {
    std::string shard;
    for (int i = 0; i < 4; ++i) shard += record(encode_jpeg(noise_image(40, 48, 3, i), 90), i);
    scratch.write(
        fmt::format("tfds/imagenet2012/5.1.0/imagenet2012-{}.tfrecord-00000-of-00001", split),
        shard);
  }
  for (const char* builder : {"records", "tfds", "synthetic"}) {
    const std::string log =
        as(fmt::format("{0},train_dataset.builder={1},validation_dataset.builder={1} "
                       "--data_dir={1} --model_dir=run-{1}",
                       classifier, builder));
    EXPECT_THAT(lines_like(log,
                           "I[0-9]{4} [0-9:]{8}\\.[0-9]{6} [0-9]+ keras_utils.py:145\\] "
                           "TimeHistory: [0-9]+\\.[0-9]{2} seconds, [0-9]+\\.[0-9]{2} "
                           "examples/second between steps (0 and 1|1 and 2)"),
                SizeIs(2))
        << log;
    EXPECT_THAT(
        lines_like(log,
                   "\\{'accuracy_top_1': [0-9.]+, 'eval_loss': .*'avg_exp_per_second': [0-9.]+\\}"),
        SizeIs(1));
    EXPECT_THAT(lines_like(log, fmt::format("data +{}.*", builder)), SizeIs(1));
  }
  EXPECT_EQ(run("as classifier_trainer --mode=train_and_eval --data_dir=tfds --model_dir=run-tfds "
                "--config_file=run-tfds/params.yaml")
                .exit_code,
            0);
  as("classifier_trainer --mode=export_only --model_dir=run-tfds "
     "--params_override=export.destination=out");
  EXPECT_TRUE(has("out/model.onnx"));
  EXPECT_EQ(weights_in("out"), weights_in("run-tfds"));
}

TEST_F(ToolRuns, TakeTheToolsOwnFiles) {
  const auto outside = outside_data();
  if (!outside) GTEST_SKIP() << "the files from other tools are not beside the checkout";
  Index files = 0;
  for (const auto& entry : fs::recursive_directory_iterator(*outside / "configs")) {
    if (entry.path().extension() != ".yaml") continue;
    ++files;
    for (const char* builder : {"records", "tfds", "synthetic"}) {
      const std::string line = fmt::format(
          "{0},train_dataset.builder={1},validation_dataset.builder={1} --data_dir=d "
          "--config_file={2}",
          classifier, builder, entry.path().string());
      EXPECT_EQ(translated(line, {2}).command.request().text("steps-per-epoch"), "2") << line;
    }
  }
  EXPECT_EQ(files, 9);
  const std::string flags =
      tf_cnn + fmt::format("--data_dir={} --data_name=imagenet --train_dir=run --num_batches=2",
                           (*outside / "records/tf-cnn-benchmarks").string());
  EXPECT_THAT(lines_like(as(flags), "total images/sec: .*"), Not(IsEmpty()));
  EXPECT_THAT(as(flags + " --eval"), HasSubstr("[8 examples]"));
}

}  // namespace
}  // namespace residua::testing
