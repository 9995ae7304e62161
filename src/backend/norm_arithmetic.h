// Computes batch norm's coefficients one channel at a time, for the CPU's and CUDA's kernels.
#pragma once

#include <cmath>

#include "backend/backend.h"
#include "base/host_and_device.h"

namespace residua {

struct NormArithmetic {
  NormArithmetic(const op::NormCoefficients& op, const Addresses& at, Index channel_count)
      : channels(channel_count),
        count(static_cast<double>(op.count)),
        epsilon(op.epsilon),
        momentum(op.momentum),
        sums(at.as<double>(op.sums)),
        gamma(at.as<float>(op.gamma)),
        beta(at.as<float>(op.beta)),
        running_mean(at.as<float>(op.running_mean)),
        running_variance(at.as<float>(op.running_variance)),
        norm(at.as<float>(op.norm)) {}

  RESIDUA_HOST_AND_DEVICE void operator()(Index c) const {
    using op::NormRow;
    double mean = running_mean[c];
    double variance = running_variance[c];
    if (sums != nullptr) {
      mean = sums[c] / count;
      variance = sums[channels + c] / count - mean * mean;
      variance = variance < 0 ? 0 : variance;
      const double unbiased = count > 1 ? variance * count / (count - 1) : variance;
      running_mean[c] += static_cast<float>(momentum * (mean - running_mean[c]));
      running_variance[c] += static_cast<float>(momentum * (unbiased - running_variance[c]));
    }
    const double inverse_deviation = 1 / std::sqrt(variance + epsilon);
    const auto scale = static_cast<float>(gamma[c] * inverse_deviation);
    norm[NormRow::scale * channels + c] = scale;
    norm[NormRow::shift * channels + c] = static_cast<float>(beta[c] - mean * scale);
    norm[NormRow::mean * channels + c] = static_cast<float>(mean);
    norm[NormRow::inverse_deviation * channels + c] = static_cast<float>(inverse_deviation);
  }

  Index channels;
  double count, epsilon, momentum;
  const double* sums;
  const float *gamma, *beta;
  float *running_mean, *running_variance, *norm;
};

struct NormGradientArithmetic {
  NormGradientArithmetic(const op::NormGradientCoefficients& op, const Addresses& at,
                         Index channel_count)
      : channels(channel_count),
        count(static_cast<double>(op.count)),
        sums(at.as<double>(op.sums)),
        norm(at.as<float>(op.norm)),
        coefficients(at.as<float>(op.dx_coeffs)),
        dgamma(at.as<float>(op.dgamma)),
        dbeta(at.as<float>(op.dbeta)) {}

  RESIDUA_HOST_AND_DEVICE void operator()(Index c) const {
    using op::DxRow;
    using op::NormRow;
    const double inverse_deviation = norm[NormRow::inverse_deviation * channels + c];
    const double gamma_gradient = sums[channels + c] * inverse_deviation;
    const double factor = -norm[NormRow::scale * channels + c] / count;
    dgamma[c] = static_cast<float>(gamma_gradient);
    dbeta[c] = static_cast<float>(sums[c]);
    coefficients[DxRow::of_gradient * channels + c] = norm[NormRow::scale * channels + c];
    coefficients[DxRow::of_centered * channels + c] =
        static_cast<float>(factor * inverse_deviation * gamma_gradient);
    coefficients[DxRow::constant * channels + c] = static_cast<float>(factor * sums[c]);
    coefficients[DxRow::mean * channels + c] = norm[NormRow::mean * channels + c];
  }

  Index channels;
  double count;
  const double* sums;
  const float* norm;
  float *coefficients, *dgamma, *dbeta;
};

}  // namespace residua
