#include "verify/cases.h"

#include <limits>

#include "backend/audit/audit.h"
#include "backend/runtime.h"
#include "graph/batch.h"
#include "graph/describe.h"
#include "graph/elements.h"

namespace residua {
namespace {

using namespace operand;

constexpr std::string_view operands_buffer = "operands";
constexpr Index guard_bytes = 256;
constexpr std::byte all_nan{0xff};

/// Draws eighths from -2 to 2. Arithmetic on them is exact, so a mask or an argmax has one right
/// answer, and they give the zeros and ties that kernels get wrong.
double eighths(Index /*index*/, Random& random) {
  return static_cast<double>(random.below(33) - 16) / 8;
}

Filler integers_below(Index count) {
  return [=](Index, Random& random) { return static_cast<double>(random.below(count)); };
}

TensorId mask(CaseBuilder& make, Shape shape) {
  return make.input(mask_shape(shape), DType::u8, integers_below(256));
}

constexpr std::array<Shape, 7> image_shapes{{{2, 5, 7, 1},
                                             {3, 4, 4, 3},
                                             {2, 9, 9, 16},
                                             {1, 7, 5, 37},
                                             {4, 17, 19, 72},
                                             {5, 1, 1, 520},
                                             {2, 3, 2, 2056}}};

void add_convolutions(Cases& cases) {
  struct Problem {
    Shape x;
    Index outputs;
    Window window;
    Index groups = 1;
  };
  const std::vector<Problem> problems{{{2, 17, 19, 3}, 64, square_window(7, 2, 3)},
                                      {{3, 9, 9, 1}, 16, square_window(3, 1, 1)},
                                      {{2, 8, 8, 16}, 16, square_window(3, 1, 1)},
                                      {{2, 8, 8, 32}, 64, square_window(3, 2, 1)},
                                      {{2, 7, 7, 64}, 128, square_window(1, 1, 0)},
                                      {{2, 7, 7, 64}, 96, square_window(1, 2, 0)},
                                      {{2, 8, 8, 32}, 32, square_window(1, 2, 0)},
                                      {{3, 15, 13, 16}, 128, square_window(1, 1, 0)},
                                      {{1, 5, 6, 80}, 144, {{3, 2, 1, 1}, {3, 1, 0, 1}}},
                                      {{1, 6, 7, 13}, 19, square_window(3, 1, 1)},
                                      {{2, 7, 7, 128}, 128, square_window(3, 2, 1), 32},
                                      {{2, 5, 5, 6}, 9, square_window(3, 1, 1), 3},
                                      {{2, 9, 10, 8}, 24, {{1, 1, 0, 0}, {5, 2, 1, 2}}},
                                      {{2, 8, 8, 16}, 16, {{3, 2, 0, 1}, {3, 2, 0, 1}}},
                                      {{3, 14, 11, 16}, 32, square_window(3, 1, 1)},
                                      {{5, 7, 6, 80}, 112, square_window(3, 1, 1)},
                                      {{2, 15, 14, 176}, 80, square_window(1, 1, 0)},
                                      {{3, 23, 22, 32}, 48, square_window(1, 2, 0)},
                                      {{2, 29, 30, 3}, 32, square_window(7, 2, 3)},
                                      {{2, 11, 35, 3}, 32, square_window(7, 2, 3)},
                                      {{6, 15, 16, 32}, 16, square_window(3, 2, 1)},
                                      {{2, 28, 28, 16}, 16, {{3, 2, 0, 1}, {3, 2, 0, 1}}},
                                      {{2, 9, 16, 24}, 24, square_window(3, 1, 1), 24},
                                      {{3, 11, 9, 40}, 40, square_window(5, 2, 2), 40},
                                      {{2, 6, 8, 16}, 16, square_window(7, 1, 3), 16},
                                      {{2, 8, 8, 8}, 8, {{3, 2, 0, 1}, {3, 2, 0, 1}}, 8},
                                      {{2, 9, 9, 32}, 48, {{1, 1, 0, 0}, {7, 1, 3, 3}}},
                                      {{2, 9, 9, 32}, 48, {{7, 1, 3, 3}, {1, 1, 0, 0}}},
                                      {{3, 2, 2, 170}, 150, square_window(2, 1, 0)},
                                      {{5, 1, 1, 64}, 10, square_window(1, 1, 0)},
                                      {{3, 2, 3, 8}, 7, {{.kernel = 2}, {.kernel = 3}}}};
  using enum op::ConvDirection;
  for (const Problem& problem : problems) {
    for (const auto direction : {forward, data_gradient, weight_gradient}) {
      cases.emplace_back([=](CaseBuilder& make) {
        const auto operand = [&](op::ConvDirection writer, Shape shape, DType type) {
          return direction == writer ? make.output(shape, type) : make.input(shape, type, normal);
        };
        const Shape w = problem.window.filter_shape(problem.outputs, problem.x.c / problem.groups);
        const Shape y = problem.window.output_shape(problem.x, problem.outputs);
        return op::Convolution{direction,
                               problem.window,
                               problem.groups,
                               operand(data_gradient, problem.x, make.activations()),
                               operand(weight_gradient, w, make.master()),
                               operand(forward, y, make.activations())};
      });
    }
  }
}

void add_norm_statistics(Cases& cases, Shape shape) {
  cases.emplace_back([=](CaseBuilder& make) {
    return op::ChannelMoments{
        image(make, shape, [](Index, Random& random) { return 3 + random.normal(); }),
        make.output(table_shape(2, shape.c), DType::f64)};
  });
  const auto sums = [=](CaseBuilder& make) {
    return make.input(table_shape(2, shape.c), DType::f64, [=](Index i, Random& random) {
      return static_cast<double>(shape.rows()) *
             (i < shape.c ? random.uniform(-1, 1) : random.uniform(1.5, 3));
    });
  };
  for (const bool training : {true, false}) {
    cases.emplace_back([=](CaseBuilder& make) {
      return op::NormCoefficients{.sums = training ? sums(make) : TensorId{},
                                  .gamma = table(make, 1, shape.c),
                                  .beta = table(make, 1, shape.c),
                                  .running_mean = table(make, 1, shape.c),
                                  .running_variance = table(make, 1, shape.c, positive),
                                  .norm = table_result(make, op::NormRow::count, shape.c),
                                  .count = shape.rows(),
                                  .epsilon = 0.01,
                                  .momentum = 0.3};
    });
  }
  cases.emplace_back([=](CaseBuilder& make) {
    return op::NormGradientCoefficients{sums(make),
                                        table(make, op::NormRow::count, shape.c),
                                        table_result(make, op::DxRow::count, shape.c),
                                        table_result(make, 1, shape.c),
                                        table_result(make, 1, shape.c),
                                        shape.rows()};
  });
}

void add_activations(Cases& cases, Shape shape) {
  struct Parts {
    bool norm = false, residual = false, residual_norm = false, relu = false, mask = false;
  };
  for (const Parts parts : {Parts{.norm = true},
                            {.residual = true},
                            {.relu = true, .mask = true},
                            {.norm = true, .relu = true, .mask = true},
                            {.norm = true, .residual = true, .relu = true},
                            {.norm = true, .residual = true, .relu = true, .mask = true},
                            {true, true, true, true, true}}) {
    cases.emplace_back([=](CaseBuilder& make) {
      const Filler fill = parts.mask ? eighths : normal;
      op::Activate op;
      op.x = image(make, shape, fill);
      op.y = image_result(make, shape);
      if (parts.relu) op.function = Nonlinearity::relu;
      if (parts.norm) op.norm = table(make, op::NormRow::count, shape.c, fill);
      if (parts.residual) op.residual = image(make, shape, fill);
      if (parts.residual_norm) op.residual_norm = table(make, op::NormRow::count, shape.c, fill);
      if (parts.mask) op.mask = make.output(mask_shape(shape), DType::u8);
      return op;
    });
  }
}

void add_activation_gradients(Cases& cases, Shape shape) {
  struct Parts {
    bool other = false, mask = false, gated = false, sums = false;
  };
  for (const Parts parts : {Parts{.sums = true},
                            {.mask = true, .sums = true},
                            {.mask = true, .gated = true},
                            {.other = true, .gated = true},
                            {.mask = true, .gated = true, .sums = true},
                            {true, true, true, true}}) {
    cases.emplace_back([=](CaseBuilder& make) {
      op::GateGradient op;
      op.dy = image(make, shape);
      if (parts.other) op.other_dy = image(make, shape);
      if (parts.mask) op.mask = mask(make, shape);
      if (parts.gated) op.gated = image_result(make, shape);
      if (parts.sums) {
        op.x = image(make, shape);
        op.norm = table(make, op::NormRow::count, shape.c);
        op.sums = make.output(table_shape(2, shape.c), DType::f64);
      }
      return op;
    });
  }
  for (const bool masked : {true, false}) {
    cases.emplace_back([=](CaseBuilder& make) {
      return op::NormDataGradient{image(make, shape), masked ? mask(make, shape) : TensorId{},
                                  image(make, shape), table(make, op::DxRow::count, shape.c),
                                  image_result(make, shape)};
    });
  }
}

/// Tries every function in both directions, after a norm or after a scale and a bias.
void add_functions(Cases& cases, Shape shape) {
  // The inputs reach both flat ends of each function, and some lie exactly on its kinks.
  const Filler wide = [](Index index, Random& random) { return 4 * eighths(index, random); };
  for (std::size_t position = 0; position < nonlinearity_names.size(); ++position) {
    const auto function = static_cast<Nonlinearity>(position);
    const bool normed = (position + shape.c) % 2 == 0;
    const auto with_map = [=](CaseBuilder& make, auto op) {
      op.x = image(make, shape, wide);
      op.function = function;
      if (normed) op.norm = table(make, op::NormRow::count, shape.c, eighths);
      if (!normed) op.bias = table(make, 1, shape.c, eighths);
      if (!normed && shape.n % 2 == 0) op.scale = table(make, 1, shape.c, eighths);
      return op;
    };
    cases.emplace_back([=](CaseBuilder& make) {
      return with_map(make, op::Activate{.x = {}, .y = image_result(make, shape)});
    });
    if (!slope_needs_input(function)) continue;
    cases.emplace_back([=](CaseBuilder& make) {
      op::GateGradient op{.dy = image(make, shape), .gated = image_result(make, shape)};
      if (normed) op.sums = make.output(table_shape(2, shape.c), DType::f64);
      if (shape.n % 2 == 0) op.other_dy = image(make, shape);
      return with_map(make, op);
    });
  }
}

void add_layer_norms(Cases& cases, Shape shape) {
  const Shape per_pixel = shape.with_channels(1);
  for (const bool training : {true, false}) {
    cases.emplace_back([=](CaseBuilder& make) {
      return op::LayerNorm{
          image(make, shape, [](Index, Random& random) { return 3 + random.normal(); }),
          image_result(make, shape), training ? make.output(per_pixel, make.master()) : TensorId{},
          0.01};
    });
  }
  cases.emplace_back([=](CaseBuilder& make) {
    return op::LayerNormGradient{image(make, shape), image(make, shape),
                                 make.input(per_pixel, make.master(), positive),
                                 image_result(make, shape)};
  });
}

void add_pooling(Cases& cases, Shape shape) {
  for (const Window window :
       {square_window(3, 2, 1), square_window(2, 2, 0), Window{{3, 1, 0, 2}, {2, 3, 1, 0}}}) {
    if (!window.vertical.fits(shape.h) || !window.horizontal.fits(shape.w)) continue;
    const Shape pooled = window.output_shape(shape, shape.c);
    for (const bool training : {true, false}) {
      cases.emplace_back([=](CaseBuilder& make) {
        return op::MaxPool{window, image(make, shape, eighths), image_result(make, pooled),
                           training ? make.output(pooled, DType::u8) : TensorId{}};
      });
    }
    cases.emplace_back([=](CaseBuilder& make) {
      const Index taps = window.vertical.kernel * window.horizontal.kernel;
      return op::MaxPoolGradient{window, image(make, pooled),
                                 make.input(pooled, DType::u8, integers_below(taps)),
                                 image_result(make, shape)};
    });
    cases.emplace_back([=](CaseBuilder& make) {
      return op::AveragePool{window, image(make, shape), image_result(make, pooled)};
    });
    cases.emplace_back([=](CaseBuilder& make) {
      return op::AveragePoolGradient{window, image(make, pooled), image_result(make, shape)};
    });
  }
  const Shape shortcut = square_window(1, 2, 0).output_shape(shape, 2 * shape.c);
  cases.emplace_back([=](CaseBuilder& make) {
    return op::Subsample{2, image(make, shape), image_result(make, shortcut)};
  });
  cases.emplace_back([=](CaseBuilder& make) {
    return op::SubsampleGradient{2, image(make, shortcut), image_result(make, shape)};
  });
}

void add_input_and_loss(Cases& cases) {
  for (const auto& [size, type] : {std::pair{Shape{2, 5, 7, 1}, DType::u8},
                                   {{3, 9, 11, 3}, DType::u8},
                                   {{2, 5, 7, 1}, DType::f32},
                                   {{3, 9, 11, 13}, DType::f32},
                                   {{2, 4, 6, max_channels}, DType::f32}}) {
    cases.emplace_back([shape = size, pixels = type](CaseBuilder& make) {
      const auto level = [=](Index, Random& random) {
        return pixels == DType::u8 ? static_cast<double>(random.below(256))
                                   : random.uniform(0, 255);
      };
      op::NormalizePixels op{make.input(shape, pixels, level), image_result(make, shape)};
      for (Index c = 0; c < shape.c; ++c) {
        op.scale.push_back(0.017F - 0.0003F * static_cast<float>(c));
        op.shift.push_back(-2.1F + 0.05F * static_cast<float>(c));
      }
      return op;
    });
  }
  for (const Shape logits : {Shape{1, 1, 1, 2}, Shape{5, 1, 1, 10}, Shape{3, 1, 1, 1001}}) {
    for (const bool scaled : {false, true}) {
      cases.emplace_back([=](CaseBuilder& make) {
        // The logits are large, so that a softmax overflows unless it subtracts their maximum.
        const auto large = [](Index, Random& random) { return 100 + 4 * random.normal(); };
        const auto soft = [=](Index, Random& random) {
          return random.uniform(0, 2) / static_cast<double>(logits.c);
        };
        return op::SoftmaxCrossEntropy{
            image(make, logits, large),
            make.input(logits, make.master(), soft),
            table(make, 1, logits.n, listed({0.5, 0, 0.25, 0.125, 0.125})),
            scaled ? table(make, 1, op::LossScaleField::count, listed({64, 0, 0})) : TensorId{},
            table_result(make, 1, logits.n),
            image_result(make, logits)};
      });
    }
  }
}

void add_element_losses(Cases& cases) {
  for (const Loss loss : {Loss::sigmoid_cross_entropy, Loss::squared_error}) {
    for (const Shape logits : {Shape{1, 1, 1, 1}, Shape{5, 1, 1, 4}, Shape{3, 1, 1, 1001}}) {
      cases.emplace_back([=](CaseBuilder& make) {
        // Some logits are so large that a plain sigmoid would overflow.
        const auto wide = [](Index i, Random& random) {
          return (i % 7 == 3 ? 80 : 2) * random.normal();
        };
        const auto soft = [](Index i, Random& random) {
          return i % 3 == 0 ? 1 : random.uniform(0, 1);
        };
        const auto masked = [](Index i, Random& random) {
          return i % 5 == 1 ? 0 : random.uniform(0, 1);
        };
        return op::ElementLoss{loss,
                               image(make, logits, wide),
                               make.input(logits, make.master(), soft),
                               make.input(logits, make.master(), masked),
                               table(make, 1, logits.n, listed({0.5, 0, 0.25, 0.125, 0.125})),
                               logits.n == 5
                                   ? table(make, 1, op::LossScaleField::count, listed({64, 0, 0}))
                                   : TensorId{},
                               table_result(make, 1, logits.n),
                               image_result(make, logits)};
      });
    }
  }
}

void add_exchange(Cases& cases) {
  constexpr Index count = 1003;
  for (const DType narrow : {DType::bf16, DType::f16}) {
    cases.emplace_back([=](CaseBuilder& make) {
      return op::Convert{table(make, 1, count), make.output(vector_shape(count), narrow)};
    });
    cases.emplace_back([=](CaseBuilder& make) {
      return op::Convert{make.input(vector_shape(count), narrow, normal),
                         table_result(make, 1, count)};
    });
  }
  for (const bool release : {false, true}) {
    cases.emplace_back([=](CaseBuilder& make) {
      return op::Accumulate{table(make, 1, count), table(make, 1, count), release};
    });
  }
}

}  // namespace

TensorId CaseBuilder::output(Shape shape, DType type) {
  const Index offset = round_up(std::max(std::ssize(contents_), guard_bytes), guard_bytes);
  const TensorId id = graph_.persistent(operands_buffer, shape, type, offset);
  contents_.resize(offset + graph_[id].bytes() + guard_bytes, all_nan);
  return id;
}

TensorId CaseBuilder::input(Shape shape, DType type, const Filler& fill) {
  const TensorId id = output(shape, type);
  Random random(0, Purpose::checking, id.index, shape.elements());
  for (Index i = 0; i < shape.elements(); ++i) {
    store_element(type, &contents_[graph_[id].offset], i, fill(i, random));
  }
  return id;
}

Check CaseBuilder::run(Backend& backend, const Op& operation) {
  const Index bytes = std::ssize(contents_);
  graph_.persistent(operands_buffer, vector_shape(bytes), DType::u8);
  graph_.add(operation);
  Runtime runtime(backend, {graph_});
  runtime.upload(operands_buffer, 0, contents_.data(), bytes);
  // A back end may have put conversions around the operation.
  Check check = worst_of(audit_program(backend, runtime.program(0), std::nullopt));
  check.name = describe(graph_, operation);

  std::vector<std::byte> after(bytes);
  runtime.download(operands_buffer, 0, after.data(), bytes);
  for (const TensorId id : operands_of(operation).writes) {
    std::copy_n(&contents_[graph_[id].offset], graph_[id].bytes(), &after[graph_[id].offset]);
  }
  if (after != contents_) {
    check.name += ", which wrote outside its outputs";
    check.error = std::numeric_limits<double>::infinity();
  }
  return check;
}

std::vector<OpCase> operation_cases() {
  Cases cases;
  add_convolutions(cases);
  for (const auto add : {add_norm_statistics, add_activations, add_activation_gradients,
                         add_layer_norms, add_combining_cases, add_pooling}) {
    for (const Shape shape : image_shapes) add(cases, shape);
  }
  for (const Shape shape : {Shape{2, 9, 9, 16}, Shape{1, 7, 5, 37}, Shape{3, 5, 4, 72}})
    add_functions(cases, shape);
  add_input_and_loss(cases);
  add_element_losses(cases);
  add_exchange(cases);
  add_update_cases(cases);
  return cases;
}

}  // namespace residua
