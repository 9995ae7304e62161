#pragma once

#include <cmath>
#include <cstdint>
#include <initializer_list>
#include <numbers>

#include "base/index.h"

namespace residua {

/// Keeps the numbers drawn for one purpose independent of those drawn for another.
enum class Purpose : std::uint64_t {
  weights = 1,
  shuffle,
  augmentation,
  synthetic,
  checking,
  mixing,
  dropout
};

/// A stream of numbers that is a pure function of its key, so that it does not matter which thread
/// draws it, or when. The generator is SplitMix64 (Steele, Lea and Flood 2014).
class Random {
 public:
  Random(std::uint64_t seed, Purpose purpose, std::uint64_t major = 0, std::uint64_t minor = 0) {
    for (const std::uint64_t word : {seed, static_cast<std::uint64_t>(purpose), major, minor}) {
      state_ ^= word;
      state_ = bits();
    }
  }

  std::uint64_t bits() {
    state_ += 0x9e3779b97f4a7c15U;
    std::uint64_t mixed = state_;
    mixed = (mixed ^ (mixed >> 30U)) * 0xbf58476d1ce4e5b9U;
    mixed = (mixed ^ (mixed >> 27U)) * 0x94d049bb133111ebU;
    return mixed ^ (mixed >> 31U);
  }

  /// Returns a number in [0, 1).
  double uniform() { return static_cast<double>(bits() >> 11U) * 0x1p-53; }
  double uniform(double low, double high) { return low + (high - low) * uniform(); }
  /// Returns an integer in [0, count).
  Index below(Index count) {
    return static_cast<Index>(bits() % static_cast<std::uint64_t>(count));
  }
  bool coin() { return (bits() & 1U) != 0; }

  /// Draws from the standard normal distribution, by Box and Muller's method.
  float normal() {
    const std::uint64_t word = bits();
    const float radius = static_cast<float>((word >> 40U) + 1) * 0x1p-24F;
    const float turn = static_cast<float>(word & 0xffffffU) * 0x1p-24F;
    return std::sqrt(-2 * std::log(radius)) * std::cos(2 * std::numbers::pi_v<float> * turn);
  }

 private:
  std::uint64_t state_ = 0;
};

}  // namespace residua
