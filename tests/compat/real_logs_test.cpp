// Sets our logs beside those of the real tools, which lie outside the project.
#include <regex>

#include "base/error.h"
#include "base/text.h"
#include "support/program.h"

namespace residua::testing {
namespace {

/// Keeps every character of a log but its measurements, the version and the checkpoint's name.
std::vector<std::string> shape_of_log(const std::string& log) {
  std::vector<std::string> lines;
  for (const std::string_view line : split(log, '\n')) {
    std::string shape = std::regex_replace(
        std::string(line), std::regex("^(TensorFlow:  |Successfully loaded model from ).*"), "$1");
    // The number of decimals stays.
    shape = std::regex_replace(shape, std::regex("[0-9]+[.](?=[0-9])"), "#.");
    for (std::size_t at = 0; (at = shape.find("#.", at)) != std::string::npos;) {
      for (at += 2; at < shape.size() && std::isdigit(shape[at]) != 0; ++at) shape[at] = '#';
    }
    lines.push_back(shape);
  }
  return lines;
}

class RealLogs : public ProgramTest {
 protected:
  void SetUp() override {
    if (!outside_data()) GTEST_SKIP() << "the outside files are not here";
  }

  void expect_like(const std::string& name, const std::string& flags) const {
    const ProgramRun done =
        run("as tf_cnn_benchmarks --device=cpu --data_format=NHWC --num_intra_threads 1 "
            "--batch_size 2 " +
            flags);
    ASSERT_EQ(done.exit_code, 0) << done.err;
    const Bytes theirs =
        read_file(outside_data().value() / "old-logs" / ("tf_cnn_benchmarks-" + name + ".txt"),
                  1 << 20, ErrorKind::data);
    EXPECT_EQ(shape_of_log(done.out), shape_of_log(std::string(as_text(theirs)))) << name;
  }
};

TEST_F(RealLogs, OfTraining) {
  expect_like("default", "--num_batches 20 --num_warmup_batches 1");
  const std::string two = "--num_batches 2 --num_warmup_batches 0 ";
  expect_like("baseloss",
              two + "--loss_type_to_report base_loss --display_perf_ewma 0.5 --display_every 1");
  expect_like("fp16", two + "--use_fp16");
  expect_like("records", two + "--data_name imagenet --print_training_accuracy --data_dir " +
                             shell_word(outside_data().value() / "records/tf-cnn-benchmarks"));
}

TEST_F(RealLogs, OfEvaluating) {
  expect_like("forward", "--num_batches 3 --num_warmup_batches 1 --forward_only");
  expect_like("save", "--num_batches 2 --num_warmup_batches 1 --train_dir ck");
  expect_like("eval", "--num_batches 3 --eval --train_dir ck --eval_dir ev");
  expect_like("during",
              "--num_batches 4 --num_warmup_batches 0 --eval_during_training_every_n_steps 2 "
              "--num_eval_batches 2 --eval_dir ev2");
}

}  // namespace
}  // namespace residua::testing
