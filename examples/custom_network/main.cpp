// Defines a network, trains it, loads the saved weights and predicts with them.
// With no argument it uses the bundled sample; with one, the data set at that path.
#include <residua/residua.h>

#include <iostream>

namespace {

using residua::Value;

Value conv_bn(Value x, const std::string& name, const residua::ConvOptions& options) {
  return batch_norm(conv(x, name + ".conv", options), name + ".bn");
}

Value small_network(Value images, int classes) {
  Value x = relu(conv_bn(images, "stem", {.channels = 16}));
  x = max_pool(x, {.kernel = 2, .stride = 2});
  x = relu(conv_bn(x, "down", {.channels = 32, .stride = 2}));
  x = relu(add(x, conv_bn(x, "block", {.channels = 32})));
  return linear(x, "fc", {.outputs = classes});
}

}  // namespace

int main(int count, char** arguments) try {
  using residua::Dataset;
  const auto training = count > 1 ? Dataset::training(arguments[1]) : Dataset::sample_training();
  const auto held_out =
      count > 1 ? Dataset::validation(arguments[1]) : Dataset::sample_validation();

  const residua::TrainResult result =
      residua::train(small_network, training, held_out, {{"epochs", "3"}, {"lr", "0.03"}});

  residua::Classifier classifier(result.weights, small_network, {{"batch-size", "100"}});
  const std::vector<residua::Prediction> predictions = classifier.predict(held_out);
  int right = 0;
  for (std::size_t i = 0; i < predictions.size(); ++i) {
    if (predictions[i].label == held_out.classes()[held_out.label(i)]) ++right;
  }
  std::cout << "first image: " << predictions[0].label << "\n"
            << "right: " << right << " of " << predictions.size() << "\n";
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << "\n";
  return 1;
}
