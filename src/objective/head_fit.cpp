#include "objective/head_fit.h"

#include <Eigen/Eigenvalues>
#include <cmath>

#include "base/parallel.h"

namespace residua {
namespace {

using Matrix = Eigen::MatrixXf;
using Table = Eigen::ArrayXXf;
using Row = Eigen::Array<float, 1, Eigen::Dynamic>;
using RowMajor = Eigen::Matrix<float, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

Matrix rows_of(const std::vector<float>& values, Index width) {
  return Eigen::Map<const RowMajor>(values.data(), std::ssize(values) / width, width);
}

/// The blocks have a fixed size, so that the sums' order does not depend on the threads.
Matrix parallel_product(const Matrix& left, const Matrix& right) {
  constexpr Index block = 128;
  Matrix product(left.rows(), right.cols());
  parallel_parts(divide_up(left.rows(), block), [&](Index part) {
    const Index rows = std::min(block, left.rows() - part * block);
    product.middleRows(part * block, rows).noalias() = left.middleRows(part * block, rows) * right;
  });
  return product;
}

/// The thin singular value decomposition X = U diag(sqrt(variances)) V', without V.
struct Components {
  Matrix u;
  Eigen::ArrayXf variances;
};

/// Decomposes the smaller of X X' and X' X, and drops the components that are only rounding error.
Components components_of(const Matrix& x) {
  const bool few_images = x.rows() <= x.cols();
  const Matrix transposed = x.transpose();
  const Eigen::SelfAdjointEigenSolver<Matrix> eigen(few_images ? parallel_product(x, transposed)
                                                               : parallel_product(transposed, x));
  const Eigen::ArrayXf all = eigen.eigenvalues();
  const Index kept = (all > 1e-6F * all.maxCoeff()).count();
  Components components{eigen.eigenvectors().rightCols(kept), all.tail(kept)};
  if (!few_images) {
    components.u = parallel_product(x, components.u);
    components.u.array().rowwise() *= components.variances.rsqrt().transpose();
  }
  return components;
}

struct Ridge {
  /// This has a column for each output.
  Matrix weight;
  /// Each image's prediction, had it been left out of the fit.
  Matrix held_out;
};

/// The columns of `x` and `y` must have the mean zero. `least_penalty` is added to each penalty
/// that is tried, and all are in units of a feature's mean sum of squares.
Ridge ridge_regression(const Matrix& x, const Matrix& y, float least_penalty) {
  const auto [u, variances] = components_of(x);
  const Matrix projected = parallel_product(u.transpose(), y);
  const Matrix squares = u.array().square();
  const auto images = static_cast<float>(x.rows());
  Matrix best_errors;
  float best_penalty = 0;
  // The penalties run down from the strongest, in steps of a factor of about three.
  for (int step = 4; step >= -4; --step) {
    const float penalty = (least_penalty + std::pow(10.0F, static_cast<float>(step) / 2)) *
                          variances.sum() / static_cast<float>(x.cols());
    const Eigen::VectorXf shrinkage = variances / (variances + penalty);
    const Eigen::ArrayXf leverage = (squares * shrinkage).array() + 1 / images;
    Matrix errors = y - parallel_product(u, shrinkage.asDiagonal() * projected);
    errors.array().colwise() /= (1 - leverage).max(1e-6F);
    if (best_penalty > 0 && errors.squaredNorm() >= best_errors.squaredNorm()) continue;
    best_errors = std::move(errors);
    best_penalty = penalty;
  }
  const Eigen::VectorXf inverse = (variances + best_penalty).inverse();
  return {parallel_product(x.transpose(), parallel_product(u, inverse.asDiagonal() * projected)),
          y - best_errors};
}

/// Finds the scale and the biases for which scale * scores + bias has the least loss.
class Calibration {
 public:
  Calibration(Loss loss, const Table& scores, const Table& targets, const Table& weights)
      : loss_(loss),
        scores_(scores),
        targets_(targets),
        weights_(weights),
        bias_(Row::Zero(scores.cols())) {
    // Newton's steps go in turns, for the biases and for the scale. They are bounded, because the
    // curvature vanishes where the probabilities saturate.
    constexpr int rounds = 30;
    for (int round = 0; round < rounds; ++round) {
      differentiate();
      bias_ -= (slopes_.colwise().sum() / (curvatures_.colwise().sum() + 1e-9F)).max(-1).min(1) *
               (loss_ == Loss::softmax_cross_entropy ? 0.5F : 1);
      differentiate();
      const float step = -(slopes_ * scores_).sum() / (scale_curvature() + 1e-9F);
      scale_ = std::clamp(scale_ + step, scale_ / 2, scale_ * 2);
    }
  }

  [[nodiscard]] float scale() const { return scale_; }
  [[nodiscard]] const Row& bias() const { return bias_; }

 private:
  /// Sets the loss's first and second derivatives with respect to each output.
  void differentiate() {
    predicted_ = (scale_ * scores_).rowwise() + bias_;
    if (loss_ == Loss::squared_error) {
      curvatures_ = weights_;
    } else {
      if (loss_ == Loss::sigmoid_cross_entropy) {
        predicted_ = predicted_.logistic();
      } else {
        const Eigen::ArrayXf largest = predicted_.rowwise().maxCoeff();
        predicted_ = (predicted_.colwise() - largest).exp();
        const Eigen::ArrayXf total = predicted_.rowwise().sum();
        predicted_.colwise() /= total;
      }
      curvatures_ = weights_ * predicted_ * (1 - predicted_);
    }
    slopes_ = weights_ * (predicted_ - targets_);
  }

  [[nodiscard]] float scale_curvature() const {
    if (loss_ != Loss::softmax_cross_entropy) return (curvatures_ * scores_.square()).sum();
    const Eigen::ArrayXf expected = (predicted_ * scores_).rowwise().sum();
    return (weights_ * predicted_ * (scores_.colwise() - expected).square()).sum();
  }

  Loss loss_;
  const Table& scores_;
  const Table& targets_;
  const Table& weights_;
  float scale_ = 1;
  Row bias_;
  Table predicted_, slopes_, curvatures_;
};

}  // namespace

std::optional<FittedHead> fit_head(const HeadExamples& examples, Loss loss, float drift) {
  if (examples.features.empty()) return std::nullopt;
  Matrix x = rows_of(examples.features, examples.feature_count);
  const Eigen::RowVectorXf mean = x.cast<double>().colwise().mean().cast<float>();
  x.rowwise() -= mean;
  if (!std::isnormal(x.squaredNorm())) return std::nullopt;

  Table targets = rows_of(examples.targets, examples.outputs);
  Table weights = rows_of(examples.weights, examples.outputs);
  if (loss == Loss::softmax_cross_entropy) {
    // The softmax's targets carry the classes' weights, which are taken out of them here.
    const Eigen::ArrayXf totals = targets.rowwise().sum();
    targets.colwise() /= totals.max(1e-30F);
    weights.colwise() *= totals;
  }
  // A missing target counts as its column's mean. That shrinks the weights, which the scale undoes.
  const Table known = (weights > 0).cast<float>();
  const Row centre = (known * targets).colwise().sum() / known.colwise().sum().max(1);
  // To the head, the features' drift is noise on its inputs, which equals a further penalty.
  const Ridge ridge = ridge_regression(x, known * (targets.rowwise() - centre), 30 * drift * drift);

  // Images that are told apart without an error would drive the scale to infinity.
  constexpr float doubt = 0.01F;
  if (loss != Loss::squared_error) {
    const float values =
        loss == Loss::sigmoid_cross_entropy ? 2 : static_cast<float>(examples.outputs);
    targets += doubt * (1 / values - targets);
  }
  const Table scores = ridge.held_out;
  const Calibration calibration(loss, scores, targets, weights);
  // A head that already fits would leave a body that has time to learn few errors to learn from.
  const Matrix weight = calibration.scale() / (1 + 2 * drift) * ridge.weight;
  const Row bias = calibration.bias() - (mean * weight).array();
  // Eigen stores by columns, so the weight's columns are the layer's rows.
  return FittedHead{{weight.data(), weight.data() + weight.size()}, {bias.begin(), bias.end()}};
}

}  // namespace residua
