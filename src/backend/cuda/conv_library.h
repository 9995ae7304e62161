// The seam between the back end and cuDNN. A ConvSpec describes a convolution with whatever is
// fused into it, and a ConvLibrary answers with execution plans. Nothing here names cuDNN's types,
// so the tests can put the reference's arithmetic behind the same seam.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "backend/cuda/kernel_lowering.h"
#include "residua/error.h"

namespace residua::cuda {

/// A convolution's direction together with what is fused into it. "Normed" patterns apply
/// relu(x * scale + shift) to x as they read it. Those "with sums" also write the per-channel sums
/// of y and of its squares, for the next batch norm.
enum class Pattern {
  forward,
  data_gradient,
  weight_gradient,
  forward_with_sums,
  normed_forward_with_sums,
  normed_weight_gradient,
  /// This passes the data gradient back through a ReLU, and also computes the gradients of gamma
  /// and beta of the batch norm before that ReLU.
  gated_data_gradient,
};

/// The tensors of a pattern. In backward patterns `y`, and the one of `x` and `w` that is written,
/// are gradients.
enum class Role {
  x,
  w,
  y,
  scale,
  shift,
  sum,
  square_sum,
  norm_input,
  mean,
  inverse_deviation,
  gamma,
  beta,
  dgamma,
  dbeta,
  /// cuDNN insists on also writing the coefficients of batch norm's data gradient. We derive our
  /// own from the sums.
  unused_a,
  unused_b,
  unused_c,
};

struct ConvSpec {
  Pattern pattern;
  Precision precision;
  Window window;
  Index groups;
  Shape x, w, y;

  [[nodiscard]] static ConvSpec of(const Graph& graph, const op::Convolution& conv);
  [[nodiscard]] ConvSpec as(Pattern other) const;

  [[nodiscard]] op::ConvDirection direction() const;
  [[nodiscard]] bool is_fused() const { return pattern > Pattern::weight_gradient; }
  [[nodiscard]] bool normed() const;
  [[nodiscard]] bool with_sums() const;
  /// Returns the pattern's tensors as cuDNN sees them, so the filter has the activations' type.
  [[nodiscard]] std::map<Role, Tensor> tensors() const;
  [[nodiscard]] std::vector<Role> results() const;
  /// Returns the most workspace that a plan may need on a GPU with `gpu_bytes` of memory. A plan
  /// that needs more is used only if every plan does.
  [[nodiscard]] Index workspace_limit(Index gpu_bytes) const;
  /// Tells whether a slow plan for this convolution would show in the speed of a step.
  [[nodiscard]] bool is_large() const;
  /// Returns a text that identifies the work, for messages and for the autotune cache.
  [[nodiscard]] std::string key() const;
};

using ConvAddresses = std::map<Role, std::byte*>;

/// What cuDNN reports about the engine behind a plan.
struct EngineTraits {
  /// A fallback engine accepts any problem, at a fraction of the other engines' speed.
  bool fallback = false;
  bool tensor_cores = true;
  /// The engine rounds partial sums to 16 bits.
  bool reduced_precision = false;

  /// Returns why the engine is far slower than `precision` allows. An engine for which this is
  /// empty is called strong, and any other weak.
  [[nodiscard]] std::string weakness(Precision precision) const;
};

/// Says that the library will never do this work. Any other error, such as a lack of memory, may be
/// transient.
class Unsupported : public Error {
 public:
  explicit Unsupported(const std::string& message) : Error(ErrorKind::failure, message) {}
};

struct ConvPlan {
  /// The name is stable for a given spec, device and library version, so it can be cached.
  std::string name;
  Index workspace_bytes = 0;
  std::function<Kernel(const ConvAddresses&, std::byte* workspace)> bind;
  EngineTraits traits = {};
  /// choose_plan() copies the engine's weakness here if the layer is large and has no strong plan.
  std::string weakness = {};
};

struct PlanQuery {
  std::size_t max_plans = 1;
  bool deterministic = false;
  /// The caller will compare results with the reference, so reduced precision may be offered.
  bool checked = false;
  /// Plans whose engine has a weakness are left out.
  bool only_strong = false;
  std::optional<std::string> name = {};
  /// The fallback plans are included. Otherwise they are offered only if there is no other.
  bool with_fallbacks = false;
};

/// Returns plans, the most promising first, or none if the library cannot do the work.
using ConvLibrary = std::function<std::vector<ConvPlan>(const ConvSpec&, const PlanQuery&)>;

/// Names the graph's tensors on which a pattern works.
struct ConvOperands {
  TensorId x, w, y;
  /// These are the op::NormRow table of the batch norm before the convolution, and that batch
  /// norm's input.
  TensorId norm = {}, norm_input = {};
  /// Receives the per-channel sums of y, or of the gated gradient.
  TensorId sums = {};
};

/// Returns a launch that runs `plan` between the kernels of adapters.h that it needs. The caller
/// fills in the launch's operations and operands.
[[nodiscard]] Launch conv_launch(Stream stream, const ConvSpec& spec, const ConvPlan& plan,
                                 const ConvOperands& operands);

}  // namespace residua::cuda
