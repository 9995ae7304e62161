// Under a launcher these compare several ranks with one. Alone, they check accumulation only.
#include <cmath>

#include "backend/reference/reference_backend.h"
#include "comm/rank_session.h"
#include "data/synthetic.h"
#include "emulator/emulated_gpu.h"
#include "engine/loop.h"
#include "engine/state.h"
#include "graph/buffers.h"
#include "graph/elements.h"
#include "support/helpers.h"

namespace residua::testing {
namespace {

class JoinedWorld : public ::testing::Environment {
 public:
  static World& get() { return session()->world(); }

  void SetUp() override { session() = std::make_unique<RankSession>(60); }
  void TearDown() override {
    std::ignore = session()->end({}, [](const std::string& error) { ADD_FAILURE() << error; });
  }

 private:
  static std::unique_ptr<RankSession>& session() {
    static std::unique_ptr<RankSession> joined;
    return joined;
  }
};

const auto* const environment = ::testing::AddGlobalTestEnvironment(new JoinedWorld);

constexpr Index global_batch = 16;
using Values = std::vector<double>;

Value with_norms(Value x, int classes) {
  x = relu(batch_norm(conv(x, "a", {.channels = 8}), "a_norm"));
  const Value branch = batch_norm(conv(x, "b", {.channels = 8, .stride = 2}), "b_norm");
  x = relu(
      add(branch, batch_norm(conv(x, "c", {.channels = 8, .kernel = 1, .stride = 2}), "c_norm")));
  return linear(global_average_pool(x), "fc", {.outputs = classes});
}

Value without_norms(Value x, int classes) {
  return linear(relu(conv(x, "a", {.channels = 8})), "fc", {.outputs = classes});
}

Batch part_of_step(Index step, Index first, Index count) {
  const Batch whole = synthetic_batch({global_batch, 4, 4, 3}, 5, step);
  Batch part({count, 4, 4, 3});
  std::copy_n(&whole.pixels[first * whole.image_bytes()], part.pixels.size(), part.pixels.begin());
  std::copy_n(&whole.labels[first], count, part.labels.begin());
  if (first == 0) part.weights[0] = 0;  // As for a damaged image.
  return part;
}

/// Each variable after three steps.
std::map<std::string, Values> train(Backend& backend, World& world,
                                    const Architecture& architecture, Precision precision,
                                    DataParallel parallel, const UpdateSpec& update) {
  parallel.ranks = world.size();
  parallel.rank = world.rank();
  parallel.bucket_bytes = 512;
  const Index size = global_batch / (parallel.ranks * parallel.batches_per_update);
  const Network network(architecture, {1, 4, 4, 3}, 5);
  backend.connect(world);
  Engine engine(backend, network, {{Pass::training}, precision, size, {}, update, parallel});
  initialize_weights(engine, 1 + world.rank());
  broadcast_state(engine);
  std::map<Index, Batch> batches;
  const auto source = [&](Index number) -> const Batch& {
    const Index first = (number * parallel.ranks + world.rank()) * size;
    return batches.emplace(number, part_of_step(first / global_batch, first % global_batch, size))
        .first->second;
  };
  run_steps(engine, Pass::training, {0, 3}, source, {.peak_rate = 0.1}, [](const StepOutcome&) {});
  EXPECT_TRUE(ranks_hold_the_same_weights(engine));

  const DType type = master_type(precision);
  std::map<std::string, Values> variables;
  for (const Variable& variable : network.variables()) {
    Values stored(variable.shape.elements());
    engine.runtime().download(variable.is_parameter() ? buffer::parameters : buffer::statistics,
                              variable.offset * size_of(type), stored.data(),
                              std::ssize(stored) * size_of(type));
    for (Index i = 0; i < std::ssize(stored); ++i) {
      variables[variable.name].push_back(load_element(type, stored.data(), i));
    }
  }
  return variables;
}

/// The largest of any variable's, relative to its norm, from one rank with the whole batch in
/// double.
double distance_from_one_rank(Backend& backend, const Architecture& architecture,
                              Precision precision, const DataParallel& parallel,
                              const UpdateSpec& update) {
  const auto actual = train(backend, JoinedWorld::get(), architecture, precision, parallel, update);
  double worst = 0;
  for (const auto& [name, expected] : train(*make_reference_backend(), World::alone(), architecture,
                                            Precision::fp64, {}, update)) {
    double difference = 0;
    double norm = 0;
    for (std::size_t i = 0; i < expected.size(); ++i) {
      difference += std::pow(actual.at(name)[i] - expected[i], 2);
      norm += std::pow(expected[i], 2);
    }
    const double distance = std::sqrt(difference / norm);
    // std::max would drop a NaN, and with it the failure.
    if (std::isnan(distance)) return INFINITY;
    worst = std::max(worst, distance);
  }
  return worst;
}

UpdateSpec sgd() { return {{.momentum = 0.9}, 1e-3}; }

double in_double(const Architecture& architecture, const DataParallel& parallel,
                 const UpdateSpec& update = sgd()) {
  return distance_from_one_rank(*make_reference_backend(), architecture, Precision::fp64, parallel,
                                update);
}

double through_nccl(const Architecture& architecture, const DataParallel& parallel,
                    const UpdateSpec& update = sgd()) {
  EmulatedGpu gpu([](const cuda::ConvSpec&) { return std::vector<FakePlan>(1); });
  return distance_from_one_rank(gpu, architecture, Precision::fp32, parallel, update);
}

TEST(Ranks, WithSharedStatisticsTrainAsOne) {
  EXPECT_LT(in_double(with_norms, {.sync_norm = true}), 1e-10);
  EXPECT_LT(through_nccl(with_norms, {.sync_norm = true}), 1e-4);
}

TEST(Ranks, EveryRuleTrainsAsOnOne) {
  using Kind = op::UpdateRule::Kind;
  for (const op::UpdateRule& rule :
       {op::UpdateRule{.momentum = 0.9, .rate_in_momentum = true, .trust = 0.1, .clip_norm = 0.1},
        {.kind = Kind::adam, .momentum = 0.9, .square_decay = 0.9, .epsilon = 0.01},
        {.kind = Kind::rmsprop, .square_decay = 0.9, .epsilon = 0.1}}) {
    EXPECT_LT(in_double(with_norms, {.sync_norm = true}, {rule, 1e-3}), 1e-10);
    EXPECT_LT(through_nccl(with_norms, {.sync_norm = true}, {rule, 1e-3}), 1e-4);
  }
}

// The factors are decomposed in fp32 whatever the precision.
TEST(Ranks, KfacTrainsAsOnOneInEveryPlacement) {
  for (const double workers : {1.0, 0.5, 0.0}) {
    const KfacMethod method = workers == 0.5 ? KfacMethod::inverse : KfacMethod::eigen;
    const UpdateSpec update{.rule = {.momentum = 0.9, .kl_clip = 0.01},
                            .kfac = Kfac{.method = method,
                                         .damping = 0.03,
                                         .factor_decay = 0.9,
                                         .factor_interval = 2,
                                         .worker_share = workers}};
    EXPECT_LT(in_double(with_norms, {.sync_norm = true}, update), 1e-5) << workers;
    EXPECT_LT(through_nccl(with_norms, {.sync_norm = true}, update), 1e-4) << workers;
  }
}

TEST(Ranks, WithTheirOwnStatisticsStillHoldOneModel) {
  for (const double distance : {in_double(with_norms, {}), through_nccl(with_norms, {})}) {
    EXPECT_EQ(distance > 1e-3, JoinedWorld::get().size() > 1);
  }
}

TEST(Ranks, AccumulatedBatchesAddUpToOne) {
  EXPECT_LT(in_double(without_norms, {.batches_per_update = 4}), 1e-10);
  EXPECT_LT(through_nccl(without_norms, {.batches_per_update = 2}), 1e-4);
}

TEST(Ranks, CompressionCostsOnlyItsRounding) {
  const double in_bf16 = in_double(without_norms, {.compression = Compression::bf16});
  EXPECT_LT(in_bf16, 1e-2);
  EXPECT_EQ(in_bf16 > 1e-6, JoinedWorld::get().size() > 1);
  EXPECT_LT(
      through_nccl(without_norms, {.batches_per_update = 2, .compression = Compression::fp16}),
      2e-3);
}

TEST(Ranks, OneRanksOverflowSkipsTheStepForAll) {
  World& world = JoinedWorld::get();
  const auto backend = make_reference_backend();
  backend->connect(world);
  const Network network(without_norms, {1, 4, 4, 3}, 5);
  Engine engine(*backend, network,
                {{Pass::training}, Precision::fp16, 2, {}, {}, {.ranks = world.size()}});
  initialize_weights(engine, 1);
  engine.write(buffer::loss_scale, 0, std::array{1.0F});
  Batch batch = part_of_step(0, 2, 2);
  if (world.rank() == world.size() - 1) batch.weights[0] = 1e9;
  engine.feed(batch);
  engine.start(Pass::training);
  EXPECT_EQ(engine.skipped_steps(), 1);
}

}  // namespace
}  // namespace residua::testing
