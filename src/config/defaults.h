// Resolves a request into settings. What the user gave wins over the weights' metadata, and that
// over what suits the data. This is the only place that chooses a default which the option table
// cannot state as one value.
#pragma once

#include "backend/backend.h"
#include "config/request.h"
#include "data/image_set.h"
#include "weights/model_card.h"

namespace residua {

/// Returns the given options over the defaults that need only the command. That is all there is to
/// decide for a command without a model; the others go on to resolve_settings().
[[nodiscard]] RunSettings settings_of(const Request& request);

/// Refuses options that contradict each other, before anything is opened.
void check_request(const Request& request);

struct PrecisionChoice {
  Precision precision = Precision::fp32;
  /// The device chose it, and the user did not.
  bool automatic = false;
};

/// A resumed run keeps its `earlier` precision unless the user names one or the device lacks it.
[[nodiscard]] PrecisionChoice choose_precision(const Request& request, const Backend& backend,
                                               std::optional<Precision> earlier = {});

/// Returns `base` with those of its settings replaced that the request gives.
[[nodiscard]] Preprocessing with_given_options(Preprocessing base, const Request& request);

/// Chooses the model, its classes and its input. With no weights, this samples the training images.
[[nodiscard]] ModelCard choose_card(const Request& request, const Splits& data,
                                    const std::optional<SafetensorsFile>& weights,
                                    const Warn& warn);

/// For training from weights, tells whether their last layer must be replaced. It gives `card` the
/// classes that the network will then have.
[[nodiscard]] bool choose_head(const Request& request, const Splits& data,
                               const SafetensorsFile& weights, ModelCard& card);

/// Describes weights, which messages are to call `name`, for matching labels to their classes.
[[nodiscard]] ClassOwner owner_of_classes(const Request& request, const ModelCard& card,
                                          const std::string& name);

/// Returns the built-in models whose tensors, but for the last layer's, are those of the file.
[[nodiscard]] std::vector<std::string> models_that_fit(const SafetensorsFile& weights);

/// What has been found out, and decides the remaining defaults.
struct RunFacts {
  const Splits& data;
  const ModelCard& card;
  Index ranks = 1;
  Precision precision = Precision::fp32;
  bool new_head = false;
  /// A new head could be fitted to the features of the training images.
  bool can_fit_head = false;
  /// The typical size of the elements of the starting weights' filters, or 0 if there are none.
  double filter_size = 0;
};

/// Decides every setting of a command that has a model or loads batches.
[[nodiscard]] RunSettings resolve_settings(const Request& request, const RunFacts& facts);

}  // namespace residua
