#include "residua/commands.h"

#include <utility>

#include "api/borrowing.h"
#include "api/event_relay.h"
#include "api/job.h"
#include "base/affinity.h"
#include "base/binary.h"
#include "base/override.h"
#include "comm/launch_environment.h"
#include "commands/commands.h"
#include "commands/library_options.h"
#include "config/defaults.h"
#include "train/overwriting.h"
#include "train/predictor.h"
#include "weights/onnx.h"

namespace residua::commands {
namespace {

/// Gives the calling thread its pool's size back, since this may be a call from a listener, in the
/// middle of a run whose kernels are made for that size. It also makes the pool safe to fork with.
class KeptPool {
 public:
  KeptPool() { end_pools_before_forking(); }
  KeptPool(const KeptPool&) = delete;
  KeptPool& operator=(const KeptPool&) = delete;
  ~KeptPool() { before_.apply(); }

 private:
  PoolSize before_;
};

/// Parses the settings, and refuses any part of the call that the function would ignore.
LibraryRequest checked_request(LibraryCall function, const Call& call) {
  const auto refuse_if = [](bool given, const char* part) {
    if (given) fail_usage("{}: does not apply to this call.", part, Remedy("Leave it out."));
  };
  refuse_if(call.data && function == LibraryCall::load, "data");
  refuse_if(call.val_data && function != LibraryCall::train, "val_data");
  refuse_if(!call.paths.empty() && function != LibraryCall::predict, "paths");
  refuse_if(
      call.architecture && (function == LibraryCall::predict || function == LibraryCall::evaluate),
      "architecture");
  const auto has = [&](const char* name) { return call.settings.contains(name) ? 1 : 0; };
  if (has("data") + (call.data ? 1 : 0) + (call.paths.empty() ? 0 : 1) > 1 ||
      (call.val_data && has("val-data") + has("val_data") > 0))
    fail_usage("the images are given twice.", Remedy("Keep one."));
  LibraryRequest parsed = library_request(function, call.settings);
  Request& request = parsed.request;
  // Arrays displace what a config file says, as paths do, so that the run does not record it.
  if (call.data) request.erase("data");
  if (call.val_data) request.erase("val-data");
  if (call.val_data && has("val-split") + has("val_split") == 0) request.erase("val-split");
  if (!call.data && call.paths.empty()) return parsed;
  // predict takes such images whole, so no option can choose among them.
  for (const Option& option : all_options()) {
    const bool chooses =
        function == LibraryCall::predict ? option.name != "max-bad-images" : option.name == "split";
    if (chooses && request.has(option.name)) {
      fail_usage(for_option(option.name), "applies only to a data set that is given by its path.",
                 Remedy("Give one as data, or leave the option out."));
    }
  }
  return parsed;
}

/// Runs a command that writes a result. `command` returns the exit code.
Result run_command(const Call& call, const Request& request, SetupInputs inputs,
                   const std::function<int(const CommandRun&)>& command) {
  const KeptPool pool;
  Output output(request, *inputs.world, stderr);
  EventRelay relay(call, output.console(), *inputs.world);
  inputs.arrays = borrow_arrays(call);
  inputs.control = relay.control();
  int code = 0;
  relay.run([&] { code = command({request, output, relay.sink(), std::move(inputs)}); });
  return {code, output.json(), output.summary()};
}

Result run_on_all_ranks(
    LibraryCall function, const Call& call,
    const std::function<int(const CommandRun&, RankSession&, const SweepLists&)>& command) {
  // A refusal is thrown within the job, so that it reaches all ranks.
  LibraryRequest parsed{Request(Command::train)};
  std::exception_ptr refusal;
  try {
    parsed = checked_request(function, call);
  } catch (const Error&) {
    refusal = std::current_exception();
  }
  const double stall_timeout = settings_of(parsed.request).ranks.stall_timeout;
  const std::string packed = run_in_job(stall_timeout, [&](RankSession& ranks) {
    if (refusal) std::rethrow_exception(refusal);
    const Result result = run_command(
        call, parsed.request, {.architecture = call.architecture, .world = &ranks.world()},
        [&](const CommandRun& run) {
          // The program mends this by starting itself again, which a library must not do.
          if (openmp_binds_threads() && find_local_place().size > 1) {
            run.sink(residua::event::Warning{
                "OMP_PROC_BIND or OMP_PLACES may pin a host's ranks to the same cores. Unset "
                "both."});
          }
          return command(run, ranks, parsed.lists);
        });
    return pack_strings({bytes_of(result.exit_code), result.json, result.summary});
  });
  const std::vector<std::string> fields = unpack_strings(packed);
  return {number_at<int>(fields[0]), fields[1], fields[2]};
}

/// Runs work that has events, but writes no result.
void run_with_events(const Call& call, const std::function<void(const EventSink&)>& work) {
  const KeptPool pool;
  Console console(stderr);
  EventRelay relay(call, console, World::alone());
  relay.run([&] { work(relay.sink()); });
}

}  // namespace

Result train(const Call& call) {
  return run_on_all_ranks(LibraryCall::train, call,
                          [](const CommandRun& run, RankSession& ranks, const SweepLists&) {
                            return train_and_report(run, ranks);
                          });
}

Result bench(const Call& call) {
  return run_on_all_ranks(LibraryCall::bench, call, bench_and_report);
}

struct Model::State {
  State(const Request& request, const EventSink& sink, const Architecture& architecture)
      : predictor(request, sink, architecture) {}

  Rows rows_of(RowKind kind, const Call& call) {
    const Request request = checked_request(LibraryCall::predict, call).request;
    SetupInputs images{.unlabelled = call.paths};
    if (const GivenArrays arrays = borrow_arrays(call); arrays.data)
      images.data = Splits{std::nullopt, read_arrays(arrays.data->images, std::nullopt)};
    ImageRows rows;
    const std::scoped_lock lock(mutex);
    if (is_busy)
      fail_usage("the model is in the middle of a call.", Remedy("Load another for this one."));
    const Override busy(is_busy, true);
    run_with_events(call, [&](const EventSink& sink) {
      if (call.data) warn_of_lone_image(call.data->images.shape, sink);
      rows = predictor.rows_of(kind, request, std::move(images), sink);
    });
    return {std::move(rows.names), static_cast<std::size_t>(rows.width), std::move(rows.values)};
  }

  /// PyTorch keeps one image as (C, H, W), which reads as C grey ones.
  void warn_of_lone_image(const std::vector<std::size_t>& shape, const EventSink& sink) const {
    const Index bands = predictor.loaded().card.preprocessing.channels;
    if (shape.size() != 3 || bands == 1 || std::cmp_not_equal(shape[0], bands)) return;
    sink(
        residua::event::Warning{fmt::format("the array is read as {0} grey images. Give one image "
                                            "of {0} bands as [image], or grey ones as "
                                            "images[..., None].",
                                            bands)});
  }

  /// Lays `given` over those options of the model that its command takes.
  [[nodiscard]] Request with_own_options(const Request& given) const {
    Request request(given.command());
    for (const Option& option : all_options()) {
      const auto value = predictor.loaded().request.text(option.name);
      if (value && option.applies_to(given.command())) request.set(option.name, *value);
    }
    request.override_with(given);
    return request;
  }

  Predictor predictor;
  /// A listener that comes back to the model gets past this, and is refused rather than deadlocked.
  std::recursive_mutex mutex;
  bool is_busy = false;
};

Model::Model(const std::filesystem::path& weights, const Call& call) {
  Request request = checked_request(LibraryCall::load, call).request;
  request.set("weights", weights.string());
  run_with_events(call, [&](const EventSink& sink) {
    state_ = std::make_unique<State>(request, sink, call.architecture);
  });
}

Model::Model(Model&& other) noexcept = default;
Model& Model::operator=(Model&& other) noexcept = default;
Model::~Model() = default;

const std::string& Model::name() const { return state_->predictor.loaded().card.model; }

std::string Model::task() const {
  return std::string(name_of(state_->predictor.loaded().card.objective.task));
}

const std::vector<std::string>& Model::classes() const {
  return state_->predictor.loaded().card.classes;
}

Rows Model::predict(const Call& call) const { return state_->rows_of(RowKind::values, call); }
Rows Model::logits(const Call& call) const { return state_->rows_of(RowKind::logits, call); }
Rows Model::embed(const Call& call) const { return state_->rows_of(RowKind::embeddings, call); }

Result Model::evaluate(const Call& call) const {
  const Request given = checked_request(LibraryCall::evaluate, call).request;
  return run_command(call, state_->with_own_options(given), state_->predictor.inputs(),
                     [](const CommandRun& run) {
                       eval_and_report(run);
                       return 0;
                     });
}

void Model::export_onnx(const std::filesystem::path& file) const {
  const RunSetup& loaded = state_->predictor.loaded();
  Request request(Command::export_model);
  request.set("onnx", file.string());
  refuse_overwriting(request, {loaded.weights.value().origin()});
  check_writable(file, "onnx");
  write_file_atomically(file, {onnx_model(*loaded.network, loaded.weights.value(), loaded.card)});
}

}  // namespace residua::commands
