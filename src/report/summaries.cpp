#include "report/summaries.h"

#include <fmt/format.h>

#include <cmath>
#include <numeric>

#include "base/text.h"
#include "report/rows.h"
#include "report/scores.h"

namespace residua {
namespace {

std::string verdict_rows(const std::vector<Check>& checks) {
  constexpr Index most_failed_rows = 50;
  std::string text;
  Index failed = 0;
  for (const Check& check : checks) {
    if (check.passed() || ++failed > most_failed_rows) continue;
    text += row("FAILED", fmt::format("{}: {:.3g}, where {:.3g} is allowed", check.name,
                                      check.error, check.tolerance));
  }
  if (failed > most_failed_rows)
    text += row("FAILED", fmt::format("{} more; --json lists all", failed - most_failed_rows));
  return text +
         row("verdict", fmt::format("{}: {} of {} checks passed", name_of(verdict_of(checks)),
                                    std::ranges::count_if(checks, &Check::passed), checks.size()));
}

std::string overflow_row(Index skipped_steps, Index steps) {
  if (skipped_steps == 0) return "";
  return row("skipped", fmt::format("{} of {} steps, whose gradients overflowed in fp16",
                                    skipped_steps, steps));
}

/// Returns nothing if the devices reported neither their energy nor any throttling.
std::string energy_rows(const EnergyUse& energy, const DeviceInfo& device) {
  std::string text;
  if (energy.joules_per_image) {
    text =
        row("energy", fmt::format("{} J an image, in the {}", format_rate(*energy.joules_per_image),
                                  device.identity.empty() ? "processor packages" : "GPUs"));
  }
  struct Throttled {
    std::vector<Index> ranks;
    double longest = 0;
  };
  std::map<std::string, Throttled> by_reason;
  for (Index rank = 0; rank < std::ssize(energy.throttling); ++rank) {
    for (const auto& [reason, share] :
         energy.throttling[rank].value_or(std::map<std::string, double>())) {
      by_reason[reason].ranks.push_back(rank);
      by_reason[reason].longest = std::max(by_reason[reason].longest, share);
    }
  }
  for (const auto& [reason, found] : by_reason) {
    const bool several = found.ranks.size() > 1;
    text += row("throttled", fmt::format("rank{} {}: {} for {}{:.0f}% of the time",
                                         several ? "s" : "", format_ranges(found.ranks), reason,
                                         several ? "up to " : "", 100 * found.longest));
  }
  return text;
}

/// Speaks of best.safetensors only if it is not the last weights.
std::string best_rows(const TrainingOutcome& outcome) {
  const Progress& progress = outcome.progress;
  std::string text;
  if (outcome.ran_out_of_patience) {
    text = row("ended", fmt::format("early, after {} without a gain",
                                    counted(progress.validations_since_best, "validation")));
  }
  if (!progress.best || progress.validations_since_best == 0) return text;
  const auto& [criterion, value, step] = *progress.best;
  const std::optional<Metric> metric = metric_named(criterion);
  return text +
         row("best",
             fmt::format("{} {}{}{}", metric ? info_of(*metric).title : criterion,
                         metric ? format_metric(*metric, value) : fmt::format("{:.4f}", value),
                         step > 0 ? fmt::format(" at step {}", step) : "",
                         outcome.saved ? ", in " + outcome.folder.best_weights().string() : ""));
}

std::string rank_times_table(const BenchOutcome& outcome) {
  if (outcome.run.ranks == 1 && !outcome.run.data) return "";
  std::string table = row("ms a step", "rank    compute  communication      input");
  const std::vector<RankTimes>& all = outcome.rank_times;
  std::vector<Index> ranks(all.size());
  std::iota(ranks.begin(), ranks.end(), 0);
  const bool folded = std::ssize(ranks) > most_rank_rows;
  // The slowest ranks are those that wait least for the others.
  if (folded)
    std::ranges::stable_sort(ranks, {}, [&](Index rank) { return all[rank].communication; });
  const std::size_t shown = folded ? most_rank_rows / 2 : ranks.size();
  for (const Index rank : std::span(ranks).first(shown)) {
    const RankTimes& times = all[rank];
    table += row("", fmt::format("{:>4} {:10.1f} {:14.1f} {:10.1f}{}", rank, 1e3 * times.compute,
                                 1e3 * times.communication, 1e3 * times.input,
                                 folded ? "  " + outcome.run.placements.at(rank).host : ""));
  }
  if (!folded) return table;
  return table + row("", fmt::format("these are the slowest; --json has the other {}",
                                     ranks.size() - shown));
}

std::string profile_table(const std::vector<ProfileRow>& rows) {
  if (rows.empty()) return "";
  const double total = std::transform_reduce(rows.begin(), rows.end(), 0.0, std::plus(),
                                             std::mem_fn(&ProfileRow::seconds));
  std::string table = "       ms  share  calls  GFLOP/s    GB/s  operation\n";
  for (const ProfileRow& entry : rows) {
    table += fmt::format("{:9.2f} {:5.1f}% {:6} {:>8} {:7.1f}  {} [{}]\n", 1e3 * entry.seconds,
                         100 * entry.seconds / total, entry.calls,
                         entry.flops > 0 ? format_rate(entry.flops / entry.seconds / 1e9) : "-",
                         entry.bytes / entry.seconds / 1e9, entry.operation, entry.implementation);
  }
  return table + "\n";
}

std::string critical_path_row(const BenchOutcome& outcome) {
  if (!outcome.critical_path_seconds) return "";
  return row("path", fmt::format("{} ms on {}. This critical path is a model, not a measurement",
                                 format_rate(1e3 * *outcome.critical_path_seconds),
                                 counted(outcome.run.device.threads, "core")));
}

}  // namespace

std::string training_summary(const TrainingOutcome& outcome) {
  const Progress& progress = outcome.progress;
  const std::string overflows = overflow_row(progress.skipped_steps, progress.step);
  if (!outcome.finished && !outcome.saved)
    return "\n" + row("stopped", fmt::format("at step {}", progress.step)) + overflows;
  if (!outcome.finished) {
    return "\n" +
           row("stopped",
               fmt::format("at step {}, and saved. To go on, repeat the command with --out {}",
                           progress.step, outcome.folder.path.string())) +
           overflows;
  }
  if (progress.skipped_every_step()) return "\n" + overflows;
  std::string text =
      "\n" +
      (outcome.was_finished
           ? row("note", "no step was left to take; for more, raise --epochs and add --extend")
           : "") +
      row("trained",
          fmt::format("in {}, at {}, with {:.1f}% of the time spent waiting for input",
                      format_duration(std::max(outcome.seconds, outcome.progress.training_seconds)),
                      format_speed(outcome.images_per_second(), outcome.run.ranks),
                      100 * outcome.input_wait()));
  if (std::optional<Scores> scores = outcome.progress.last_epoch.validation) {
    scores->skipped_images = 0;  // The row below counts those of the whole run.
    text += scores_rows(*scores);
  }
  text += best_rows(outcome);
  if (outcome.target_accuracy) {
    const std::optional<double> seconds = outcome.seconds_to_target();
    text += row("target",
                fmt::format("{:g}% {}", 100 * *outcome.target_accuracy,
                            seconds ? fmt::format("reached in {}, after {} and {}",
                                                  format_duration(*seconds),
                                                  counted(outcome.progress.closed_epochs, "epoch"),
                                                  counted(outcome.progress.step, "step"))
                                    : "not reached"));
  }
  return text + energy_rows(outcome.energy, outcome.run.device) +
         skipped_row(outcome.skipped_images) + overflows +
         (outcome.has_weights ? row("weights", outcome.folder.last_weights().string()) : "");
}

std::string allreduce_summary(const AllReduceOutcome& outcome) {
  std::string text = device_row(outcome.device, Precision::fp32) +
                     placement_table(outcome.placements) +
                     "\n     message          ms   bus GB/s\n";
  for (const AllReduceTiming& timing : outcome.timings) {
    text += fmt::format("{:>12}{:12.3f}{:11.3f}\n", format_bytes(timing.bytes),
                        1e3 * timing.seconds, timing.bus_bandwidth / 1e9);
  }
  if (outcome.verdict() != Verdict::inconclusive) return text + "\n" + verdict_rows(outcome.checks);
  return text + "\n" +
         row("verdict",
             "inconclusive: one rank exchanges nothing. Start several, with residua launch");
}

std::string bench_summary(const BenchOutcome& outcome) {
  const std::optional<double> rate = outcome.images_per_second();
  const std::string speed =
      rate ? fmt::format("{} {}, {} GFLOP/s", format_speed(*rate, outcome.run.ranks),
                         outcome.forward_only ? "forward only" : "training",
                         format_rate(*rate * outcome.flops_per_image / 1e9))
           : "void, because a check failed";
  return "\n" + profile_table(outcome.profile) + row("speed", speed) +
         row("step", fmt::format("median {} ms, spread {:.1f}%, worst {} ms, of {}",
                                 format_rate(1e3 * outcome.median_seconds()),
                                 100 * outcome.spread(), format_rate(1e3 * outcome.worst_seconds()),
                                 counted(std::ssize(outcome.step_seconds), "timed step"))) +
         critical_path_row(outcome) + rank_times_table(outcome) +
         energy_rows(outcome.energy, outcome.run.device) +
         row("memory",
             fmt::format("{} planned, {} peak resident", format_bytes(outcome.planned_bytes),
                         format_bytes(outcome.peak_resident_bytes))) +
         row("start-up", fmt::format("{:.2f} s", outcome.startup_seconds)) +
         skipped_row(outcome.skipped_images) +
         overflow_row(outcome.skipped_steps, std::ssize(outcome.step_seconds)) +
         verdict_rows(outcome.checks);
}

std::string step_plan_summary(const StepPlan& plan, bool precision_given) {
  const std::string largest =
      plan.largest_batch_size > 0
          ? fmt::format("the largest batch that fits is {}", format_count(plan.largest_batch_size))
          : "no batch fits";
  std::string text =
      "\n" +
      row("memory", fmt::format("{} planned; needs {} to start, of {} available",
                                format_bytes(plan.planned_bytes), format_bytes(plan.needed_bytes),
                                format_bytes(plan.available_bytes))) +
      row("batch", (plan.fits() ? "fits; " : "TOO LARGE; ") + largest) +
      row("step", fmt::format("{} launches, which read and write {}", format_count(plan.launches),
                              format_bytes(plan.bytes_per_step)));
  for (const WeakPlan& weak : plan.weak_plans)
    text += row("plans", fmt::format("WEAK for {}: {} [{}]", weak.operation, weak.reason,
                                     weak.implementation));
  if (plan.weak_plans.empty()) text += row("plans", "none is weak");
  if (!precision_given)
    text += row("note", "to size a job of train, add its default, --precision auto");
  return text + row("note", "the step was only compiled: nothing was executed or timed");
}

std::string sweep_summary(const Sweep& sweep) {
  const auto cell = [](const std::optional<double>& value) {
    return value ? format_rate(*value) : "-";
  };
  std::vector<Cells> rows{{"model", "images", "precision", "batch", "images/s", "spread",
                           "J an image", "planned", "verdict"}};
  for (const BenchOutcome& outcome : sweep.runs) {
    const RunSummary& run = outcome.run;
    rows.push_back({run.model, describe_image_shape(run.batch), std::string(name_of(run.precision)),
                    std::to_string(run.batch.n), cell(outcome.images_per_second()),
                    fmt::format("{:.1f}%", 100 * outcome.spread()),
                    cell(outcome.energy.joules_per_image), format_bytes(outcome.planned_bytes),
                    std::string(name_of(outcome.verdict))});
  }
  std::string text = text_table(rows, "<<<>>>>><");
  for (const auto& [flags, reason] : sweep.skipped)
    text += row("skipped", fmt::format("{}: {}", flags, reason));
  return text;
}

std::string verify_summary(const VerifyOutcome& outcome) {
  std::string text = device_row(outcome.device, outcome.precision);
  if (!outcome.fusions.empty()) {
    text +=
        row("fusions", fmt::format("{} of {} have a plan; the other layers take the base path",
                                   std::ranges::count_if(outcome.fusions, &PlannedWork::has_plan),
                                   outcome.fusions.size()));
  }
  if (!outcome.executed) text += row("note", "plans were only built: nothing was executed");
  return text + verdict_rows(outcome.checks);
}

std::string cache_summary(const std::filesystem::path& folder, const std::vector<CachePart>& parts,
                          std::optional<Index> freed_bytes) {
  std::vector<Cells> rows{{"part", "files", "size", "holds"}};
  Index total = 0;
  for (const CachePart& part : parts) {
    rows.push_back({part.name, format_count(std::ssize(part.files)), format_bytes(part.bytes),
                    part.description});
    total += part.bytes;
  }
  return row("cache", fmt::format("{} in {}", format_bytes(total), folder.string())) +
         (freed_bytes ? row("freed", format_bytes(*freed_bytes)) : "") + "\n" +
         text_table(rows, "<>><");
}

std::string models_summary(const std::vector<ListedModel>& models) {
  std::vector<Cells> rows{
      {"model", "family", "pixels", "classes", "parameters", "GFLOPs", "weights"}};
  for (const auto& [family, model, parameters, gigaflops] : models) {
    rows.push_back({model->name, family, std::to_string(model->image_size),
                    std::to_string(model->classes), format_count(parameters),
                    fmt::format("{:.2f}", gigaflops), model->timm ? "timm's" : ""});
  }
  return text_table(rows, "<<>>>><") +
         "\nGFLOPs are those of one image's inference, at two for each multiply-add.\n";
}

}  // namespace residua
