// K-FAC's settings, and the plan of which rank works on which layer. kfac/optimizer.h explains the
// method and its terms.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "graph/exchange.h"
#include "optim/schedule.h"

namespace residua {

enum class KfacMethod { eigen, inverse };

inline constexpr std::array<std::string_view, 2> kfac_method_names{"eigen", "inverse"};

/// The two ways in which versions of kfac-pytorch scale the factors.
enum class KfacScaling {
  /// The factors' Kronecker product estimates the Fisher matrix of the mean loss.
  sc20,
  /// The factors are far smaller. They start as the identity, and each gets the whole damping when
  /// it is inverted.
  v0_3_2,
};

inline constexpr std::array<std::string_view, 2> kfac_scaling_names{"sc20", "v0.3.2"};

struct Kfac {
  KfacMethod method = KfacMethod::eigen;
  KfacScaling scaling = KfacScaling::sc20;
  double damping = 0;
  Milestones damping_changes = {};
  /// This is the decay of the factors' running average.
  double factor_decay = 0;
  /// The intervals count steps.
  Index factor_interval = 1;
  Index inverse_interval = 1;
  Milestones interval_changes = {};
  /// This share of the ranks are a layer's workers, which hold its bases and precondition it. It is
  /// 1 for comm-opt, and 0, which means one rank, for mem-opt.
  double worker_share = 1;
  /// This lists the layers that K-FAC leaves to SGD, in the syntax of select_variables().
  std::string skipped = {};

  /// These tell whether a step updates the factors, and whether it decomposes them.
  [[nodiscard]] bool gathers_at(Index step) const;
  [[nodiscard]] bool decomposes_at(Index step) const;
};

struct KfacLayer {
  /// These are positions in Network::variables().
  int weight = 0;
  std::optional<int> bias;
  Window window;
  /// A is `inputs` square, which includes a row for the bias, and G is `outputs` square.
  Index inputs = 0;
  Index outputs = 0;
  /// This rank decomposes the layer's factors.
  Index owner = 0;
  /// These offsets count elements. A and then G lie at `factors_at` in buffer::factors. The bases
  /// lie at `bases_at` in buffer::bases, if this rank is one of the layer's workers.
  Index factors_at = 0;
  std::optional<Index> bases_at;

  [[nodiscard]] Index factor_elements() const { return inputs * inputs + outputs * outputs; }
};

/// Says which layers K-FAC covers, which ranks work on each, and where their matrices lie.
struct KfacPlan {
  /// This element of the fresh factors is always 1. Its running average is therefore the total
  /// weight in the factors' averages, which began at zero, and serves as their bias correction.
  static constexpr Index weight_at = 0;
  /// NCCL is slow on data that is not aligned to 16 bytes.
  static constexpr Index first_factor_at = 16;

  KfacPlan(const Network& network, Kfac settings, const DataParallel& ranks);

  /// Returns the layer that a variable belongs to, or null if K-FAC does not cover it.
  [[nodiscard]] const KfacLayer* layer_with(int variable) const;
  /// Returns the length of a layer's bases. For the eigen method they are A's eigenvectors as
  /// columns, then G's, and then the `inputs` x `outputs` matrix of 1 / (a * g + damping) over
  /// their eigenvalues. For the inverse method they are the inverses of A and G.
  [[nodiscard]] Index basis_elements(const KfacLayer& layer) const;

  [[nodiscard]] Index largest_side() const;

  Kfac kfac;
  DataParallel parallel;
  /// A layer's workers are the block of this many consecutive ranks that contains its owner.
  Index workers;
  std::vector<KfacLayer> layers;
  Index factor_buffer_size = first_factor_at;
};

}  // namespace residua
