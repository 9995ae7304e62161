// The commands that the libraries offer too. Their work is in commands/.
#include "cli/command.h"
#include "commands/commands.h"

namespace residua::cli {
namespace {

constexpr const char* what_to_try_next = R"(
Next, try (from a checkout, write ./run for residua):
  residua predict --weights WEIGHTS picture.png   classify an image with the weights above
  residua train --data FOLDER                     train on FOLDER/train/CLASS/*.jpg
  residua bench --model resnet50                  measure this machine
)";

CommandRun printing_run(const Invocation& invocation, Output& output) {
  return {
      invocation.request, output, output.console().sink(), {.world = &invocation.ranks->world()}};
}

}  // namespace

int train_command(const Invocation& invocation) {
  Output output(invocation.request, invocation.ranks->world());
  return train_and_report(printing_run(invocation, output), *invocation.ranks, what_to_try_next);
}

int bench_command(const Invocation& invocation) {
  Output output(invocation.request, invocation.ranks->world());
  return bench_and_report(printing_run(invocation, output), *invocation.ranks, invocation.lists);
}

int eval_command(const Invocation& invocation) {
  Output output(invocation.request, invocation.ranks->world());
  eval_and_report(printing_run(invocation, output));
  return 0;
}

}  // namespace residua::cli
