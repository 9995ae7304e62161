// Stands in for tf_cnn_benchmarks.py. This file declares its flags and runs its modes,
// translate.cpp turns the flags into a command of ours, and printer.cpp writes its log.
#include <thread>

#include "base/error.h"
#include "base/signals.h"
#include "bench/benchmark.h"
#include "compat/tf_cnn/printer.h"
#include "compat/tools.h"
#include "report/bench_csv.h"
#include "report/json.h"
#include "train/evaluation.h"

namespace residua::compat {
namespace tf_cnn {
namespace {

class Benchmark final : public Script {
 public:
  explicit Benchmark(const Words& arguments) {
    flags.honour(
        "model=trivial batch_size=0 eval_batch_size=0 num_batches num_epochs num_warmup_batches "
        "autotune_threshold num_gpus=1 device=gpu variable_update=parameter_server "
        "display_every=10 "
        "display_perf_ewma print_training_accuracy? loss_type_to_report=total_loss forward_only? "
        "eval? "
        "eval_interval_secs=0 num_eval_batches num_eval_epochs eval_during_training_every_n_steps "
        "eval_during_training_every_n_epochs eval_during_training_at_specified_steps+ "
        "eval_during_training_at_specified_epochs+ stop_at_top_1_accuracy data_dir data_name "
        "distortions? resize_method=bilinear optimizer=sgd momentum=0.9 rmsprop_decay=0.9 "
        "rmsprop_momentum=0.9 rmsprop_epsilon=1.0 adam_beta1=0.9 adam_beta2=0.999 "
        "adam_epsilon=1e-8 "
        "weight_decay=4e-5 gradient_clip init_learning_rate num_epochs_per_decay=0 "
        "learning_rate_decay_factor=0 minimum_learning_rate=0 piecewise_learning_rate_schedule "
        "num_learning_rate_warmup_epochs=0 resnet_base_lr use_fp16? fp16_loss_scale=128 "
        "fp16_enable_auto_loss_scale? fp16_inc_loss_scale_every_n=1000 train_dir save_model_secs=0 "
        "save_model_steps max_ckpts_to_keep=5 summary_verbosity=0 save_summaries_steps=0 eval_dir "
        "tf_random_seed=1234 num_intra_threads trace_file");
    flags.note("data_format=NCHW", "each device uses the layout that suits it.");
    flags.note(
        "xla? xla_compile? enable_optimizations?=true rewriter_config winograd_nonfused?=true "
        "batchnorm_persistent?=true use_tf_layers?=true use_resource_vars? single_l2_loss_op? "
        "compute_lr_on_cpu? sparse_to_dense_grads? freeze_when_forward_only? sync_on_finish?",
        "it only tuned TensorFlow's compiler and kernels.");
    flags.note(
        "allow_growth? force_gpu_compatible? gpu_memory_frac_for_testing=0 use_unified_memory? "
        "timestamped_allocator? gpu_kt_max_interval=0 gpu_kt_max_bytes=0 gpu_kt_max_pending=0",
        "memory is planned before the first step.");
    flags.note(
        "num_inter_threads=0 gpu_thread_mode=gpu_private per_gpu_thread_count=0 use_numa_affinity? "
        "use_python32_barrier? mkl? kmp_blocktime=0 kmp_settings=1 kmp_affinity",
        "it only tuned TensorFlow's threads.");
    flags.note(
        "local_parameter_device=gpu horovod_device all_reduce_spec gpu_indices hierarchical_copy? "
        "network_topology=dgx1 gradient_repacking=0 compact_gradient_transfer?=true "
        "agg_small_grads_max_bytes=0 agg_small_grads_max_group=10 allreduce_merge_scope=1",
        "gradients travel in fp32, through NCCL or MPI.");
    flags.note(
        "use_datasets?=true batch_group_size=1 fuse_decode_and_crop?=true "
        "distort_color_in_yiq?=true "
        "datasets_use_prefetch?=true datasets_prefetch_buffer_size=1 datasets_num_private_threads "
        "datasets_use_caching? datasets_parallel_interleave_cycle_length "
        "datasets_sloppy_parallel_interleave? datasets_parallel_interleave_prefetch "
        "multi_device_iterator_max_buffer_size=1 use_multi_device_iterator?=true",
        "it only tuned TensorFlow's input pipeline.");
    flags.note(
        "graph_file partitioned_graph_file_prefix tfprof_file use_chrome_trace_format?=true "
        "benchmark_log_dir benchmark_test_id",
        "no such file is written. --native json=FILE writes the result.");
    flags.refuse(
        "job_name ps_hosts worker_hosts controller_host task_index=0 server_protocol=grpc "
        "cross_replica_sync?=true",
        "there is no gRPC cluster, so each host would train alone. Use mpirun with "
        "--variable_update=horovod.");
    flags.refuse("staged_vars? variable_consistency=strong",
                 "every step uses the newest weights. Leave it out.");
    flags.refuse("fp16_vars?", "weights are kept in fp32. Use --use_fp16 alone.");
    flags.refuse("trt_mode trt_max_workspace_size_bytes=4294967296",
                 "there is no TensorRT. Use residua export, and give it the ONNX file.");
    flags.refuse("input_preprocessor=default ml_perf? ml_perf_compliance_logging?",
                 "only the default recipe is translated. For MLPerf's, use residua train --config "
                 "mlperf-lars.");
    flags.refuse("datasets_repeat_cached_sample?",
                 "every record is read. Leave out --data_dir to time without input.");
    flags.refuse("backbone_model_path collect_eval_results_async? debugger",
                 "there is neither SSD nor TensorFlow's debugger. Leave it out.");
    parse_as_absl(flags, arguments);
  }

  Index devices() override { return flags.count("num_gpus", 1, 1000); }

  NativeCommand translate(const ToolContext& context, Words& notices) override {
    return translate_flags(flags, context, plan_, notices);
  }

  int run(NativeRun& native) override {
    Printer printer(plan_, native);
    printer.print_heading();
    if (plan_.mode == Mode::evaluation) return evaluate_checkpoints(native, printer);
    RunSetup setup = native.prepare([&](const Event& happened) { std::visit(printer, happened); });
    if (plan_.mode == Mode::forward_only) return infer(native, setup, printer);
    const TrainingOutcome outcome = native.train(setup, plan_.warmup_steps);
    if (plan_.mode == Mode::training) printer.print_total();
    return exit_code_of(outcome);
  }

 private:
  int infer(NativeRun& native, RunSetup& setup, Printer& printer) const {
    bool first = true;
    const BenchOutcome outcome =
        run_benchmark(setup, [&](const StepOutcome& step, const RankTimes& /*times*/) {
          // Step 0 is the audited one, and also counts as the first step of the warm-up.
          if (std::exchange(first, false)) printer.begin(plan_.warmup_steps + 1);
          Hits hits;
          if (step.step > 0) hits.count(step.logits, *step.batch);
          printer.after_step(step.seconds, 0,
                             hits.over(static_cast<double>(setup.settings.batch.size)));
        });
    native.finish(bench_json(outcome), bench_csv({&outcome, 1}));
    NativeRun::require_pass(outcome.checks);
    printer.print_total();
    return 0;
  }

  /// Returns the step of the newest checkpoint, or 0. Rank 0 looks, so that all ranks agree.
  Index newest_step(World& world) const {
    return std::stoll(world.from_leader([&] {
      const std::set<Index> steps = RunFolder{plan_.train_dir.value()}.checkpoint_steps();
      return std::to_string(steps.empty() ? 0 : *steps.rbegin());
    }));
  }

  int evaluate_checkpoints(NativeRun& native, Printer& printer) const {
    World& world = native.world();
    while (true) {
      if (const Index step = newest_step(world); step > 0) {
        evaluate_checkpoint(native, printer, step);
      } else if (plan_.eval_interval == 0) {
        fail_data("Checkpoint not found in {}.", plan_.train_dir.value(),
                  Remedy("Train with this --train_dir first."));
      } else if (world.leads()) {
        native.log().notice(fmt::format("Checkpoint not found in {}", plan_.train_dir.value()));
      }
      if (plan_.eval_interval == 0) return 0;
      const ActivityScope sleeping(world, Activity::unbounded);
      for (Index second = 0; second < plan_.eval_interval; ++second) {
        std::this_thread::sleep_for(std::chrono::seconds(1));
        std::array stop{stop_requested() ? 1.0 : 0.0};
        world.sum(stop);
        if (stop[0] > 0) return stopped_early;
      }
    }
  }

  void evaluate_checkpoint(NativeRun& native, Printer& printer, Index step) const {
    RunSetup setup = native.prepare([&](const Event& happened) { std::visit(printer, happened); },
                                    RunFolder{plan_.train_dir.value()}.checkpoint(step));
    Engine engine = setup.make_engine({Pass::inference});
    Loader loader = setup.make_loader(/*training=*/false);
    printer.print_loaded(setup.request.text("weights").value());
    printer.begin_scoring();
    const Assessment assessment = evaluate(setup, engine, loader).assessment;
    printer.print_scores(step, assessment.scores);
    printer.print_scoring_total();
    native.finish(setup.request.has("json") ? eval_json(setup.summary(), assessment) : "");
  }

  Plan plan_;
};

}  // namespace
}  // namespace tf_cnn

std::unique_ptr<Script> open_tf_cnn_benchmarks(const Words& arguments) {
  return std::make_unique<tf_cnn::Benchmark>(arguments);
}

}  // namespace residua::compat
