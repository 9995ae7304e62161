#include "residua/commands.h"

#include <nlohmann/json.hpp>

#include "support/helpers.h"

namespace residua::testing {
namespace {

using EventKind = commands::Event::Kind;

/// Grey images that are dark or bright, and which of the two each is.
struct Shades {
  Shades() {
    for (std::size_t i = 0; i < pixels.size(); ++i)
      pixels[i] = static_cast<std::uint8_t>(i * 37 % 64 + i / 64 % 2 * 150);
    for (std::size_t i = 0; i < labels.size(); ++i) labels[i] = static_cast<std::int32_t>(i % 2);
  }

  [[nodiscard]] commands::Arrays arrays() const {
    return {{std::as_bytes(std::span(pixels)), "u1", {32, 8, 8}},
            commands::Array{std::as_bytes(std::span(labels)), "i4", {32}}};
  }

  std::array<std::uint8_t, std::size_t{32} * 64> pixels{};
  std::array<std::int32_t, 32> labels{};
};

Value pooled_filters(Value x, int classes) {
  x = global_average_pool(relu(conv(x, "conv", {.channels = 8, .bias = true})));
  return linear(x, "fc", {.outputs = classes});
}

commands::Call training_call(const Shades& shades, const fs::path& out) {
  return {.settings = {{"epochs", "5"}, {"batch-size", "8"}, {"lr", "0.1"}, {"out", out}},
          .data = shades.arrays(),
          .architecture = pooled_filters};
}

TEST(LibraryCommands, TrainOnArraysInSilenceAndUseTheModel) {
  const ScratchFolder scratch;
  const Shades shades;
  ::testing::internal::CaptureStderr();
  const commands::Result result = commands::train(training_call(shades, scratch.path()));
  EXPECT_EQ(::testing::internal::GetCapturedStderr(), "");
  EXPECT_EQ(result.exit_code, 0);

  const commands::Model model(nlohmann::json::parse(result.json).at("weights").get<std::string>(),
                              {.architecture = pooled_filters});
  EXPECT_THAT(model.classes(), ElementsAre("0", "1"));
  const commands::Rows rows = model.predict({.data = shades.arrays()});
  ASSERT_EQ(rows.values.size(), 64U);
  for (std::size_t i = 0; i < 32; ++i) EXPECT_GT(rows.values[2 * i + shades.labels[i]], 0.5);
  EXPECT_EQ(model.embed({.data = shades.arrays()}).width, 8U);
  const auto scores = nlohmann::json::parse(model.evaluate({.data = shades.arrays()}).json);
  EXPECT_EQ(scores.at("metrics").at("top1"), 1);
  model.export_onnx(scratch.path() / "model.onnx");
  EXPECT_THAT(scratch.read("model.onnx"), HasSubstr("fc.weight"));
  EXPECT_THAT(error_from(ErrorKind::failure,
                         [&] {
                           std::ignore = model.predict(
                               {.data = shades.arrays(),
                                .listener = [](const commands::Event&) { return false; }});
                         }),
              HasSubstr("stopped by its caller"));
  const auto reenter = [&](const commands::Event&) {
    return model.embed({.data = shades.arrays()}).width > 0;
  };
  EXPECT_THAT(
      error_from(
          ErrorKind::usage,
          [&] { std::ignore = model.predict({.data = shades.arrays(), .listener = reenter}); }),
      HasSubstr("in the middle of a call"));
}

TEST(LibraryCommands, AListenerStopsARunByItsAnswerOrItsExceptionAndTheRunResumes) {
  const ScratchFolder scratch;
  const Shades shades;
  std::ignore = commands::train(training_call(shades, scratch.path() / "whole"));
  commands::Call call = training_call(shades, scratch.path() / "broken");
  std::vector<long long> starts;
  call.listener = [&](const commands::Event& event) {
    if (event.kind == EventKind::started) starts.push_back(event.done);
    if (event.kind == EventKind::step && event.done == 9) throw std::out_of_range("of the caller");
    return event.kind != EventKind::step || event.done != 3;
  };
  EXPECT_EQ(commands::train(call).exit_code, 75);
  EXPECT_THROW(std::ignore = commands::train(call), std::out_of_range);
  EXPECT_EQ(commands::train(call).exit_code, 0);
  EXPECT_THAT(starts, ElementsAre(0, 4, 10));
  EXPECT_EQ(scratch.read("broken/model.safetensors"), scratch.read("whole/model.safetensors"));
}

TEST(LibraryCommands, RefuseAShapeThatWouldReadPastTheBytes) {
  const Shades shades;
  for (const std::size_t images : {std::size_t{33}, (std::size_t{1} << 58U) + 32}) {
    commands::Arrays arrays = shades.arrays();
    arrays.images.shape[0] = images;
    EXPECT_THAT(
        error_from(ErrorKind::usage, [&] { std::ignore = commands::train({.data = arrays}); }),
        HasSubstr("has 2048 bytes"));
  }
}

}  // namespace
}  // namespace residua::testing
