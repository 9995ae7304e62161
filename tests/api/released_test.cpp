// Files that a release wrote. They never change, and every later version must open them.
#include <residua/residua.h>

#include "support/helpers.h"
#include "train/run_folder.h"

namespace residua::testing {
namespace {

Value tiny(Value x, int classes) {
  x = relu(batch_norm(conv(x, "conv", {.channels = 4, .stride = 2}), "bn"));
  return linear(global_average_pool(x), "fc", {.outputs = classes});
}

TrainResult train_into(const fs::path& out) {
  return train(tiny, Dataset::sample_training(), std::nullopt,
               {{"steps", "4"},
                {"batch-size", "16"},
                {"device", "cpu"},
                {"checkpoint-every", "1"},
                {"keep-checkpoints", "9"},
                {"out", out.string()}});
}

TEST(Released, ACheckpointOfFormatOneResumes) {
  const ScratchFolder scratch;
  const RunFolder resumed{scratch.path() / "resumed"};
  const fs::path released = fs::path(RESIDUA_RELEASED_FILES) / "checkpoint-1.safetensors";
  scratch.write(resumed.checkpoint(2), scratch.read(released));
  const TrainResult result = train_into(resumed.path);
  EXPECT_FALSE(fs::exists(resumed.checkpoint(1)));

  const TrainResult unbroken = train_into(scratch.path() / "unbroken");
  EXPECT_NEAR(result.train_loss, unbroken.train_loss, 1e-5);
  const auto expected = SafetensorsFile::read(unbroken.weights);
  for (const auto& [name, entry] : expected.entries()) {
    EXPECT_THAT(SafetensorsFile::read(result.weights).values(name),
                ::testing::Pointwise(::testing::FloatNear(1e-5F), expected.values(name)));
  }
  EXPECT_EQ(Classifier(released, tiny).classes().front(), "T-shirt/top");
}

}  // namespace
}  // namespace residua::testing
