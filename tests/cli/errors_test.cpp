#include "support/program.h"

namespace residua::testing {
namespace {

using Errors = ProgramTest;

TEST_F(Errors, BadFlagsExitWith2AndSuggestTheNearest) {
  expect_error("trian", 2, "Did you mean train?");
  expect_error("train --epocs 3", 2, "Did you mean --epochs?");
  expect_error("train --drop-rate 0.2", 2, "Did you mean --dropout?");
  expect_error("train --batch_size=3", 2, "Did you mean --batch-size?");
  expect_error("predict --wieghts w a.png", 2, "Did you mean --weights?");
  expect_error("train --model resnet5O", 2, "Did you mean resnet50?");
  expect_error("train --schedule cosin", 2, "Did you mean cosine?");
  expect_error("bench --epochs 1", 2, "does not apply to bench");
  expect_error("train folder", 2, "takes no such argument");
  expect_error("train --lr -1", 2, "--lr -1: expected a number");
  expect_error("train --lr nan", 2, "--lr nan");
  expect_error("train --batch-size 0", 2, "whole number from 1");
  expect_error("train --epochs", 2, "--epochs");
  expect_error("train --out --epochs=2", 2, "value is missing");
  expect_error("train --batch-size 2 --global-batch-size 2", 2, "Leave one out");
  expect_error("train --config missing.yaml", 2, "missing.yaml");
  expect_error("train --json no/such/folder.json", 2, "cannot write there");
  expect_error("eval --data x", 2, "--weights is missing");
  expect_error("predict --weights x", 2, "no images were given");
  expect_error("verify --device cpu --precision fp64", 2, "cannot compute in it");
  expect_error("bench --model resnet18 --image-size 8 --batch-size 1", 2, "one value per channel");
  expect_error("bench --device cpu --batch-size 1000000", 2, "The largest batch that fits is");
  expect_error("bench --model resnet110 --image-size 8192 --batch-size 1048576", 2, "--image-size");
  EXPECT_FALSE(fs::exists(scratch.path() / "runs"));
}

TEST_F(Errors, ADeviceAskedForByNameIsNeverReplaced) {
  fs::create_directory(scratch.path() / "no-drivers");
  for (const std::string device : {"cuda", "opencl", "xpu"}) {
    const ProgramRun done =
        run("verify --device " + device, "CUDA_VISIBLE_DEVICES= OCL_ICD_VENDORS=./no-drivers");
    EXPECT_EQ(done.exit_code, 1);
    EXPECT_THAT(done.err, HasSubstr("--device " + device + ": "));
  }
  expect_error("verify --device cpu --plan-for sm_90", 2, "only --device cuda");
}

TEST_F(Errors, BadDataExitsWith3) {
  expect_error("train --data missing", 3, "missing: No such file");
  fs::create_directories(scratch.path() / "empty/class");
  expect_error("train --data empty", 3, "found no data set");
  scratch.write("empty/class/1.jpg", "");
  expect_error("train --data empty", 3, "all its images have the class \"class\"");
  scratch.write("empty/other/2.jpg", "");
  expect_error("train --data empty", 3, "1.jpg: the file is empty");
  expect_error("train --data empty/class/1.jpg", 3, "not a data set");

  scratch.write("idx/train-labels-idx1-ubyte", encode_idx({2}, "\x01\x07"));
  scratch.write("idx/train-images-idx3-ubyte", encode_idx({2, 2, 2}, "1234"));
  expect_error("train --data idx", 3, "cut short");
  scratch.write("idx/train-images-idx3-ubyte", encode_idx({2, 2, 2}, "12345678"));
  expect_error("train --data idx --batch-size 3", 3, "2 images, fewer than one batch of 3");
  expect_error("train --data idx --classes 5", 3, "label 7 is past the 5 classes");

  write_data();
  expect_error("train --data data --classes 2", 3, "past --classes 2");
  scratch.write("data/train/red/0.png", "junk");
  expect_error("train --data data --epochs 1", 3, "red/0.png");
  EXPECT_EQ(result_of("train --data data --epochs 2 --max-bad-images 1")["skipped_images"], 1);
  scratch.write("data/val/pink/0.png", "");
  expect_error("train --data data", 3, "\"pink\" is not among");
}

TEST_F(Errors, BadWeightsExitWith3) {
  write_data();
  result_of("train --data data --steps 1 --out run");
  const std::string weights = scratch.read("run/model.safetensors");
  scratch.write("cut.safetensors", weights.substr(0, weights.size() / 2));
  scratch.write("empty.safetensors", "");
  scratch.write("model.pth", "PK\x03\x04 and so on");
  expect_error("eval --data data --weights missing", 3, "No such file");
  expect_error("eval --data data --weights data", 3, "is a folder");
  expect_error("eval --data data --weights cut.safetensors", 3, "cut short");
  expect_error("predict data --weights empty.safetensors", 3, "empty");
  expect_error("predict data --weights model.pth --model resnet50", 3,
               "it is not a whole zip archive");
  expect_error("predict data --weights run/model.safetensors --model resnet32", 3,
               "lacks layer1.3");
  expect_error("predict missing.png --weights run/model.safetensors", 3, "missing.png");
  expect_error("train --weights run/model.safetensors --new-head=false", 3, "past the 3 classes");
}

TEST_F(Errors, ALossThatIsNotFiniteStopsTheRun) {
  expect_error("train --steps 20 --batch-size 4 --lr 1e30 --out run", 1, "the loss is not finite");
  EXPECT_FALSE(fs::exists(scratch.path() / "run/model.safetensors"));
}

TEST_F(Errors, AnEarlierRunIsNeverOverwritten) {
  scratch.write("run/model.safetensors", "precious");
  expect_error("train --steps 1 --out run", 2,
               "run/model.safetensors exists, and is not a weights file");
  EXPECT_EQ(scratch.read("run/model.safetensors"), "precious");
}

}  // namespace
}  // namespace residua::testing
