#include "verify/cases.h"

namespace residua {
namespace {

using namespace operand;

void add_products_and_sums(Cases& cases, Shape shape) {
  const Shape pixel = shape.one_pixel_each();
  using Input = std::optional<Shape>;
  const auto optional = [](CaseBuilder& make, Input size) {
    return size ? image(make, *size) : TensorId{};
  };
  for (const std::array<Input, 3>& inputs : {std::array<Input, 3>{pixel, {}, {}},
                                             {shape, pixel, {}},
                                             {shape, {}, pixel},
                                             {shape, shape, shape}}) {
    cases.emplace_back([=](CaseBuilder& make) {
      return op::MultiplyAdd{optional(make, inputs[0]), optional(make, inputs[1]),
                             optional(make, inputs[2]), image_result(make, shape), 0.7};
    });
  }
  for (const Input factor : {Input{}, Input{shape}}) {
    cases.emplace_back([=](CaseBuilder& make) {
      return op::ImageSum{image(make, shape), optional(make, factor), image_result(make, pixel),
                          0.3};
    });
    cases.emplace_back([=](CaseBuilder& make) {
      return op::ChannelSum{image(make, shape), optional(make, factor),
                            table_result(make, 1, shape.c)};
    });
  }
}

void add_masks(Cases& cases, Shape shape) {
  const auto bytes = [](Index, Random& random) { return static_cast<double>(random.below(256)); };
  for (const unsigned whole_images : {0U, 1U}) {
    cases.emplace_back([=](CaseBuilder& make) {
      return op::Dropout{image(make, shape),
                         make.input({shape.n, 1, 1, sizeof(formula::ImageKey)}, DType::u8, bytes),
                         image_result(make, shape),
                         {5, 3U << 29U, whole_images, 1.6F}};
    });
  }
}

void add_joins_and_slices(Cases& cases, Shape shape) {
  // Only after a multiple of eight channels can a kernel copy whole vectors.
  for (const Index before : {8, 3}) {
    const Shape joined = shape.with_channels(before + shape.c + 8);
    cases.emplace_back([=](CaseBuilder& make) {
      return op::Concatenate{{image(make, shape.with_channels(before)), image(make, shape),
                              image(make, shape.with_channels(8))},
                             image_result(make, joined)};
    });
    cases.emplace_back([=](CaseBuilder& make) {
      return op::Slice{image(make, joined), image_result(make, shape), before};
    });
  }
}

}  // namespace

void add_combining_cases(std::vector<OpCase>& cases, Shape shape) {
  add_products_and_sums(cases, shape);
  add_masks(cases, shape);
  add_joins_and_slices(cases, shape);
}

}  // namespace residua
