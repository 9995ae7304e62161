// An event file is a TFRecord file of Event messages. The field numbers here are those of
// TensorFlow's event.proto and summary.proto.
#include "report/event_file.h"

#include <fmt/format.h>
#include <unistd.h>

#include <utility>

#include "base/clock.h"
#include "base/files.h"
#include "base/machine.h"
#include "base/protobuf.h"
#include "data/formats/tfrecord.h"

namespace residua {
namespace {

using protobuf::bytes;
using protobuf::integer;

}  // namespace

// The name begins with the time, because TensorBoard reads the files in the order of their names.
EventFile::EventFile(const std::filesystem::path& folder, Index first_step)
    : file_(folder / fmt::format("events.out.tfevents.{:.3f}.{}.{}", seconds_since_1970(),
                                 host_name(), getpid())) {
  create_folder(folder);
  add(0, bytes(3, "brain.Event:2"));
  add(first_step, bytes(7, integer(1, 1)));  // This is a SessionLog with the status START.
  flush();
}

EventFile::~EventFile() {
  try {
    flush();
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): nobody is left to tell.
  }
}

void EventFile::add_scalar(Index step, std::string_view tag, double value) {
  // The nesting is Event.summary, Summary.value, and then the tag and the simple_value.
  add(step, bytes(5, bytes(1, bytes(1, tag) + protobuf::real(2, static_cast<float>(value)))));
  if (since_flush_.seconds() > 10) flush();
}

void EventFile::flush() {
  if (!unwritten_.empty()) append_to_file(file_, std::exchange(unwritten_, {}));
  since_flush_.lap();
}

void EventFile::add(Index step, const std::string& fields) {
  unwritten_ +=
      tfrecord::framed(protobuf::real(1, seconds_since_1970()) + integer(2, step) + fields);
}

}  // namespace residua
