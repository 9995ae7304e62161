// Products with broadcast, sums over pixels, random masks, and joining and slicing channels.
#include <bit>
#include <cmath>

#include "backend/reference/definer.h"

namespace residua::reference {
namespace {

/// Defines sums of x * factor over `pixels` consecutive pixels each, whose terms may cancel.
Definition sums_of_products(TensorId y, View x, View factor, Index pixels, double scale) {
  const auto summing = [=](double (*of)(double)) {
    return [=](Index i) {
      const Index first = i / x.shape.c * pixels;
      const Index c = i % x.shape.c;
      return scale * sum_over(pixels, [&](Index pixel) {
               return of(x(first + pixel, c) * (factor ? factor(first + pixel, c) : 1));
             });
    };
  };
  return {y, summing([](double term) { return term; }),
          summing([](double term) { return std::abs(term); })};
}

}  // namespace

Definitions Definer::operator()(const op::MultiplyAdd& op) const {
  const auto input = [size = shape(op.y)](View from, Index i, double absent) {
    if (!from) return absent;
    return from.shape == size ? from[i] : from(i / (size.area() * size.c), i % size.c);
  };
  return {{op.y, [=, x = view(op.x), factor = view(op.factor), addend = view(op.addend)](Index i) {
             return op.scale * input(x, i, 0) * input(factor, i, 1) + input(addend, i, 0);
           }}};
}

Definitions Definer::operator()(const op::ImageSum& op) const {
  return {sums_of_products(op.y, view(op.x), view(op.factor), shape(op.x).area(), op.scale)};
}

Definitions Definer::operator()(const op::ChannelSum& op) const {
  return {sums_of_products(op.y, view(op.x), view(op.factor), shape(op.x).rows(), 1)};
}

Definitions Definer::operator()(const op::Dropout& op) const {
  return {{op.y, [rule = op.rule, x = view(op.x), keys = view(op.keys)](Index i) {
             const Index per_image = x.shape.area() * x.shape.c;
             std::array<std::uint8_t, sizeof(formula::ImageKey)> bytes{};
             for (Index byte = 0; byte < std::ssize(bytes); ++byte)
               bytes[byte] = static_cast<std::uint8_t>(keys(i / per_image, byte));
             return x[i] * formula::mask_factor(rule, std::bit_cast<formula::ImageKey>(bytes),
                                                static_cast<unsigned>(i % per_image));
           }}};
}

Definitions Definer::operator()(const op::Concatenate& op) const {
  std::vector<View> parts;
  parts.reserve(op.parts.size());
  for (const TensorId part : op.parts) parts.push_back(view(part));
  return {{op.y, [parts, channels = shape(op.y).c](Index i) {
             Index c = i % channels;
             auto part = parts.begin();
             for (; c >= part->shape.c; ++part) c -= part->shape.c;
             return (*part)(i / channels, c);
           }}};
}

Definitions Definer::operator()(const op::Slice& op) const {
  return {{op.y, [first = op.first_channel, x = view(op.x), channels = shape(op.y).c](Index i) {
             return x(i / channels, first + i % channels);
           }}};
}

}  // namespace residua::reference
