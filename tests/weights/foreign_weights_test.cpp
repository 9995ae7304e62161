// The oracle tests read files that PyTorch wrote. These need no Python.
#include "support/program.h"
#include "weights/hub.h"

namespace residua::testing {
namespace {

class ForeignWeights : public ProgramTest {
 protected:
  [[nodiscard]] SafetensorsFile open(const std::string& bytes) const {
    return open_weights(scratch.write("w.pth", bytes), {});
  }

  /// Writes the tensors of a trained network under other names, and without our metadata.
  void write_renamed(const std::string& file,
                     const std::function<std::string(const std::string&)>& rename) const {
    const auto trained = SafetensorsFile::read(scratch.path() / "run/model.safetensors");
    std::vector<NamedTensor> tensors;
    for (const auto& [name, entry] : trained.entries()) {
      if (!rename(name).empty())
        tensors.push_back({rename(name), entry.dimensions, trained.values(name)});
    }
    write_safetensors(scratch.path() / file, tensors, {});
  }
};

TEST_F(ForeignWeights, APicklesTensorsAreReadAndItsCallsAreNot) {
  for (const auto wrap : {pytorch_zip, pytorch_plain}) {
    EXPECT_THAT(open(wrap(pytorch_pickle(2, 1))).values("w"), ElementsAre(1, 2, 3, 4));
    EXPECT_THAT(open(wrap(pytorch_pickle(1, 2))).values("w"), ElementsAre(1, 3, 2, 4));
    EXPECT_THAT(
        error_from(ErrorKind::data, [&] { std::ignore = open(wrap(pytorch_pickle(3, 1))); }),
        HasSubstr("w lies outside its storage"));
  }
  write_data();
  expect_error("predict data --model resnet20 --weights " +
                   scratch.write("w.pth", pytorch_zip(pytorch_pickle(2, 1))).string(),
               3, "one is named w");
  EXPECT_FALSE(fs::exists(scratch.path() / "ran"));
}

TEST_F(ForeignWeights, AViewMayNotRepeatItsStorageWithoutEnd) {
  std::string pickle = pytorch_pickle(0, 0);
  pickle.replace(pickle.find("K\x02K\x02"), 4, "M\xff\xffM\xff\xff");
  EXPECT_THAT(error_from(ErrorKind::data, [&] { std::ignore = open(pytorch_zip(pickle)); }),
              HasSubstr("expand past the limit"));
}

TEST_F(ForeignWeights, PrefixesAndOtherHeadsAreUnderstood) {
  write_data();
  result_of("train --data data --model resnet20 --image-size 8 --steps 1 --out run");
  const auto is_head = [](const std::string& name) { return name.starts_with("fc."); };
  write_renamed("plain.safetensors", std::identity());
  write_renamed("wrapped.safetensors",
                [](const std::string& name) { return "module._orig_mod." + name; });
  write_renamed("beside.safetensors", [&](const std::string& name) {
    return is_head(name) ? "net.classifier.1" + name.substr(2) : "net.backbone." + name;
  });
  write_renamed("backbone.safetensors",
                [&](const std::string& name) { return is_head(name) ? "" : name; });
  const std::string flags = " --data data --image-size 8 --model resnet20 --weights ";
  const nlohmann::json loss = result_of("eval" + flags + "plain.safetensors")["val_loss"];
  for (const char* file : {"wrapped.safetensors", "beside.safetensors"})
    EXPECT_EQ(result_of("eval" + flags + file)["val_loss"], loss);
  expect_error("eval" + flags + "backbone.safetensors", 3, "has no head");
  EXPECT_EQ(result_of("train --steps 1 --no-save" + flags + "backbone.safetensors")["classes"], 3);
  expect_error("eval --data data --model resnet32 --weights plain.safetensors", 3,
               "Give --model resnet20");
  expect_error("eval --data data --weights timm/resnet18.a1_in1k", 3,
               "write hf:timm/resnet18.a1_in1k");
}

TEST_F(ForeignWeights, OtherFamiliesKeepTheirHeadsAndALookalikeIsWarnedOf) {
  write_data();
  for (const std::string model : {"convnext_atto", "mobilenetv3_small_050"}) {
    fs::remove_all(scratch.path() / "run");
    const std::string flags = " --data data --image-size 32 --model " + model;
    result_of("train --steps 1 --lr 1e-4 --out run" + flags);
    write_renamed("wrapped.safetensors", [](const std::string& name) { return "module." + name; });
    const ProgramRun scored = run("eval --weights wrapped.safetensors" + flags);
    EXPECT_EQ(scored.exit_code, 0) << scored.err;
    EXPECT_EQ(scored.err.find("tf_ variants") != std::string::npos, model != "convnext_atto");
    expect_error("eval --data data --weights wrapped.safetensors", 2, "Add --model " + model);
  }
}

TEST_F(ForeignWeights, ABackbonesCardHasNoClassesAndMayHaveNullArguments) {
  write_data();
  result_of(
      "train --data data --model resnet18 --image-size 32 --batch-size 4 --steps 1 --out run");
  scratch.write(
      "hub/config.json",
      R"({"architecture": "resnet18", "num_classes": 0, "model_args": null, "pretrained_cfg":
                    {"input_size": [3, 32, 32], "mean": [0.5, 0.5, 0.5], "std": [0.5, 0.5, 0.5]}})");
  write_renamed("hub/model.safetensors",
                [](const std::string& name) { return name.starts_with("fc.") ? "" : name; });
  EXPECT_EQ(
      result_of("train --data data --weights hub --batch-size 4 --steps 1 --no-save")["classes"],
      3);
}

}  // namespace
}  // namespace residua::testing
