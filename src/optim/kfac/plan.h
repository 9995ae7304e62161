#pragma once

#include <array>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "graph/exchange.h"
#include "optim/schedule.h"

// K-FAC's settings, and the plan of which rank works on which layer. kfac/optimizer.h explains the
// method and its terms.
namespace residua {

enum class KfacMethod { eigen, inverse };

inline constexpr std::array<std::string_view, 2> kfac_method_names{"eigen", "inverse"};

/// The published code's two ways to scale the factors.
enum class KfacScaling {
  /// Their product estimates the Fisher matrix of the mean loss.
  sc20,
  /// Far smaller. They start as the identity, and each gets the whole damping when inverted.
  v0_3_2,
};

inline constexpr std::array<std::string_view, 2> kfac_scaling_names{"sc20", "v0.3.2"};

struct Kfac {
  KfacMethod method = KfacMethod::eigen;
  KfacScaling scaling = KfacScaling::sc20;
  double damping = 0;
  Milestones damping_changes = {};
  /// What stays of the factors when new ones come.
  double factor_decay = 0;
  /// In steps.
  Index factor_interval = 1;
  Index inverse_interval = 1;
  Milestones interval_changes = {};
  /// The share of the ranks that hold a layer's bases and precondition it: 1 for comm-opt, 0 for
  /// mem-opt, which means one rank.
  double worker_share = 1;
  /// As select_variables() takes them.
  std::string skipped = {};

  [[nodiscard]] bool gathers_at(Index step) const;
  [[nodiscard]] bool decomposes_at(Index step) const;
};

struct KfacLayer {
  /// Positions in Network::variables().
  int weight = 0;
  std::optional<int> bias;
  Window window;
  /// The sides of A, with the bias's row, and of G.
  Index inputs = 0;
  Index outputs = 0;
  /// The rank that decomposes its factors.
  Index owner = 0;
  /// In elements: A and then G in buffer::factors, and its bases if this rank holds them.
  Index factors_at = 0;
  std::optional<Index> bases_at;

  [[nodiscard]] Index factor_elements() const { return inputs * inputs + outputs * outputs; }
};

/// Which layers K-FAC covers, who works on each, and where their matrices lie.
struct KfacPlan {
  /// The first element of the fresh factors is 1. Its running average so tells how much weight the
  /// others have gathered since they began at zero.
  static constexpr Index weight_at = 0;
  /// NCCL is slow on what is not aligned to 16 bytes.
  static constexpr Index first_factor_at = 16;

  KfacPlan(const Network& network, Kfac settings, const DataParallel& ranks);

  /// The layer that a variable belongs to, or null.
  [[nodiscard]] const KfacLayer* layer_with(int variable) const;
  /// A's eigenvectors as columns and then G's, and the inverses of their eigenvalues' damped
  /// products, inputs by outputs. For the inverse method, the two inverses.
  [[nodiscard]] Index basis_elements(const KfacLayer& layer) const;

  [[nodiscard]] Index largest_side() const;

  Kfac kfac;
  DataParallel parallel;
  /// Of a layer: its owner's block of so many consecutive ranks.
  Index workers;
  std::vector<KfacLayer> layers;
  Index factor_buffer_size = first_factor_at;
};

}  // namespace residua
