// The numbers are those of the fields in TensorFlow's event.proto and summary.proto.
#include "report/tensorboard.h"

#include <unistd.h>

#include <chrono>

#include "base/machine.h"
#include "base/protobuf.h"
#include "base/stopwatch.h"
#include "data/formats/tfrecord.h"
#include "train/run_folder.h"

namespace residua {
namespace {

using protobuf::bytes;
using protobuf::integer;

double seconds_since_1970() {
  return std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
}

class EventFile {
 public:
  explicit EventFile(std::filesystem::path folder) : folder_(std::move(folder)) {}
  EventFile(const EventFile&) = delete;
  EventFile& operator=(const EventFile&) = delete;
  // A run that stops in mid-epoch, or fails, keeps its last points.
  ~EventFile() {
    try {
      flush();
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): nobody is left to tell.
    }
  }

  void operator()(const event::TrainingStarted& started) {
    if (started.out.empty()) return;
    if (folder_.empty()) folder_ = RunFolder{started.out}.tensorboard();
    create_folder(folder_, "the folder for TensorBoard");
    // TensorBoard reads the files in the order of their names.
    file_ = folder_ / fmt::format("events.out.tfevents.{:.3f}.{}.{}", seconds_since_1970(),
                                  host_name(), getpid());
    steps_a_point_ = std::clamp<Index>(started.steps / 1000, 1, 100);
    batch_size_ = static_cast<double>(started.run.global_batch_size);
    add(0, bytes(3, "brain.Event:2"));
    // A session's start makes it forget the points from this step on, which will be trained again.
    add(started.steps_done + 1, bytes(7, integer(1, 1)));
    flush();
  }

  void operator()(const event::StepFinished& step) {
    if (file_.empty()) return;
    ++recent_.steps;
    recent_.loss += step.loss;
    recent_.seconds += step.seconds;
    if (step.step % steps_a_point_ != 0) return;
    add_scalar(step.step, "train/loss", recent_.loss / recent_.steps);
    add_scalar(step.step, "train/lr", step.learning_rate);
    add_scalar(step.step, "train/images_per_second", recent_.steps * batch_size_ / recent_.seconds);
    recent_ = {};
    if (since_flush_.seconds() > 10) flush();
  }

  void operator()(const event::EpochFinished& epoch) {
    if (file_.empty()) return;
    add_scalar(epoch.step, "train/epoch", static_cast<double>(epoch.epoch));
    if (const std::optional<Scores>& scores = epoch.validation) {
      add_scalar(epoch.step, "val/loss", scores->loss);
      add_scalar(epoch.step, "val/top1", scores->top1);
      add_scalar(epoch.step, "val/top5", scores->top5);
    }
    flush();
  }

  void operator()(const auto& /*other*/) {}

 private:
  void add(Index step, const std::string& what) {
    unwritten_ +=
        tfrecord::framed(protobuf::real(1, seconds_since_1970()) + integer(2, step) + what);
  }

  void add_scalar(Index step, const char* tag, double value) {
    add(step, bytes(5, bytes(1, bytes(1, tag) + protobuf::real(2, static_cast<float>(value)))));
  }

  void flush() {
    if (!unwritten_.empty()) append_to_file(file_, std::exchange(unwritten_, {}));
    since_flush_.lap();
  }

  std::filesystem::path folder_;
  std::filesystem::path file_;
  Index steps_a_point_ = 1;
  double batch_size_ = 0;
  struct {
    double steps = 0;
    double loss = 0;
    double seconds = 0;
  } recent_;
  std::string unwritten_;
  Stopwatch since_flush_;
};

}  // namespace

EventSink with_tensorboard(EventSink next, std::filesystem::path folder) {
  return [next = std::move(next),
          file = std::make_shared<EventFile>(std::move(folder))](const Event& happened) {
    std::visit(*file, happened);
    next(happened);
  };
}

}  // namespace residua
