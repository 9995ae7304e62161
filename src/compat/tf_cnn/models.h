// The data sets, models and learning rates that tf_cnn_benchmarks has built in.
#pragma once

#include "compat/native.h"

namespace residua::compat::tf_cnn {

struct DataSet {
  std::string name;
  Index training_images;
  Index validation_images;
  Index classes;

  [[nodiscard]] bool is_cifar() const { return name == "cifar10"; }
};

/// Returns the data set that --data_name names, or else that --data_dir suggests.
[[nodiscard]] DataSet data_set_of(Flags& flags);

/// What the tool means by a model's name.
struct ModelChoice {
  enum class Family { resnet, official_resnet, cifar_resnet, inception, other };

  std::string native_name;
  Family family;
  Index image_size;
  Index batch_size;
};

[[nodiscard]] ModelChoice model_of(Flags& flags, const DataSet& data);

/// Sets the learning rate: the model's, or the one that the flags ask for.
void set_learning_rate(NativeCommand& command, Flags& flags, const ModelChoice& model,
                       const DataSet& data, Index global_batch);

}  // namespace residua::compat::tf_cnn
