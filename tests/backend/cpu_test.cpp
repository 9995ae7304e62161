#include <gtest/gtest.h>

#include <cmath>
#include <set>

#include "backend/audit/audit.h"
#include "backend/cpu/cpu_backend.h"
#include "backend/cpu/kernels.h"
#include "base/parallel.h"
#include "data/synthetic.h"
#include "engine/state.h"
#include "graph/buffers.h"
#include "graph/elements.h"
#include "support/instruction_sets.h"
#include "verify/cases.h"
#include "verify/verify.h"

namespace residua {
namespace {

void expect_verified(Precision precision) {
  for (const Check& check : verify_device(*make_cpu_backend(), precision).checks) {
    EXPECT_TRUE(check.passed()) << name_of(precision) << " " << check.name << ": " << check.error;
  }
}

TEST(CpuBackend, MatchesTheReferenceInEveryPrecisionAndInstructionSet) {
  for_each_instruction_set([] {
    for (const Precision precision : {Precision::fp32, Precision::bf16, Precision::fp16}) {
      expect_verified(precision);
    }
  });
}

TEST(CpuBackend, MatchesTheReferenceOnAnyNumberOfThreads) {
  for (const int threads : {1, 3}) {
    set_thread_count(threads);
    expect_verified(Precision::fp32);
  }
}

TEST(CpuBackend, ActivationsAndPoolingPassNanOn) {
  for_each_instruction_set([] {
    std::vector<float> x(38, 1);
    x[3] = x[18] = NAN;
    std::vector<float> y(38);
    for (std::size_t position = 0; position < nonlinearity_names.size(); ++position) {
      const auto function = static_cast<Nonlinearity>(position);
      cpu::activate({DType::f32, 19, x.data(), {}, nullptr, {}, function, y.data(), nullptr},
                    {0, 2});
      EXPECT_TRUE(std::isnan(y[3]) && std::isnan(y[18])) << name_of(function);
    }
    cpu::max_pool({DType::f32,
                   {{}, {.kernel = 2}},
                   {1, 1, 2, 19},
                   {1, 1, 1, 19},
                   x.data(),
                   y.data(),
                   nullptr},
                  {0, 1});
    EXPECT_TRUE(std::isnan(y[3]) && std::isnan(y[18]));
  });
}

// Loss scaling relies on an overflow becoming infinity, not the largest number.
TEST(CpuBackend, NarrowsAsTheReferenceDoes) {
  for_each_instruction_set([] {
    std::vector<float> wide{1e6F, -1e6F, 65519, 1.00390625F, 1.01171875F, 3e-8F, 1e-6F, INFINITY};
    wide.resize(32, 0.1F);
    for (const DType type : {DType::f16, DType::bf16}) {
      std::vector<std::uint16_t> narrow(wide.size());
      cpu::convert(DType::f32, wide.data(), type, narrow.data(), {0, 32});
      for (Index i = 0; i < 32; ++i) {
        EXPECT_EQ(load_element(type, narrow.data(), i), round_to(type, wide[i])) << wide[i];
      }
    }
  });
}

TEST(Cases, CoverEveryOperation) {
  std::set<std::size_t> covered;
  for (const OpCase& make_operation : operation_cases()) {
    CaseBuilder builder(Precision::fp32);
    covered.insert(make_operation(builder).index());
  }
  constexpr std::size_t collectives = 2;  // tests/ranks covers those.
  EXPECT_EQ(covered.size() + collectives, std::variant_size_v<Op>);
}

}  // namespace
}  // namespace residua
