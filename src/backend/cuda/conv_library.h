#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "backend/backend.h"
#include "residua/error.h"

// What we ask of cuDNN. The tests put the reference's arithmetic behind the same seam.
namespace residua::cuda {

/// "Normed" patterns apply relu(x * scale + shift) to x as they read it.
enum class Pattern {
  forward,
  data_gradient,
  weight_gradient,
  forward_with_sums,
  normed_forward_with_sums,
  normed_weight_gradient,
  /// Passes the data gradient back through a ReLU and gathers its batch norm's two gradients.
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
  /// cuDNN insists on writing batch norm's slopes too. We derive our own from the sums.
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
  /// Here the filter has the activations' type.
  [[nodiscard]] std::map<Role, Tensor> tensors() const;
  [[nodiscard]] std::vector<Role> results() const;
  /// On a GPU with so much memory, no plan that needs more is used while another needs less.
  [[nodiscard]] Index workspace_limit(Index gpu_bytes) const;
  /// Whether a slow plan for it would show in the speed of a step.
  [[nodiscard]] bool is_large() const;
  /// Differs whenever the work does.
  [[nodiscard]] std::string key() const;
};

using ConvAddresses = std::map<Role, std::byte*>;

/// What cuDNN tells of the engine behind a plan.
struct EngineTraits {
  /// It takes any problem, at a fraction of the others' speed.
  bool fallback = false;
  bool tensor_cores = true;
  /// It rounds partial sums to 16 bits.
  bool reduced_precision = false;

  /// Why it is far slower than `precision` allows. Empty if it is not.
  [[nodiscard]] std::string weakness(Precision precision) const;
};

/// The library will never do this work. Any other error, such as a lack of memory, may pass.
class Unsupported : public Error {
 public:
  explicit Unsupported(const std::string& message) : Error(ErrorKind::failure, message) {}
};

struct ConvPlan {
  /// The same for the same spec, device and library version.
  std::string name;
  Index workspace_bytes = 0;
  std::function<Kernel(const ConvAddresses&, std::byte* workspace)> bind;
  EngineTraits traits = {};
  /// Of a chosen plan: its weakness, if the layer is large and the library has no plan without one.
  std::string weakness = {};
};

struct PlanQuery {
  std::size_t most = 1;
  bool deterministic = false;
  /// The caller will compare results with the reference, so reduced precision may be offered.
  bool checked = false;
  /// Only plans whose engine has no weakness.
  bool only_strong = false;
  std::optional<std::string> name = {};
  /// The slow, general plans too, which are otherwise offered only if there is no other.
  bool with_fallbacks = false;
};

/// Plans, the most promising first. None if the library cannot do the work.
using ConvLibrary = std::function<std::vector<ConvPlan>(const ConvSpec&, const PlanQuery&)>;

}  // namespace residua::cuda
