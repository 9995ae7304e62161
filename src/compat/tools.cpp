#include "compat/tools.h"

#include <algorithm>

#include "base/text.h"

namespace residua::compat {
namespace {

std::string file_name_of(const std::string& word) { return word.substr(word.rfind('/') + 1); }

bool is_python(const std::string& word) {
  const std::string name = file_name_of(word);
  return name.starts_with("python") &&
         name.find_first_not_of("0123456789.", 6) == std::string::npos;
}

}  // namespace

const std::vector<Tool>& all_tools() {
  static const std::vector<Tool> tools{
      {"tf_cnn_benchmarks", "TensorFlow's benchmark script", open_tf_cnn_benchmarks},
      {"resnet", "DALI's resnet-n example, with Keras's loop", open_resnet_fit},
      {"resnet_ctl", "The same with its own loop", open_resnet_ctl},
      {"classifier_trainer", "The TensorFlow models' trainer, and Intel's recipe for it",
       open_classifier_trainer},
      {"torch_cifar10_resnet", "kfac-pytorch's CIFAR-10 example", open_torch_cifar10},
      {"pytorch_synthetic_benchmark", "Horovod's benchmark for PyTorch", open_pytorch_synthetic},
      {"tensorflow2_synthetic_benchmark", "The same for TensorFlow", open_tensorflow_synthetic},
      {"horovodrun", "Horovod's launcher", nullptr, horovodrun_flags, translate_horovodrun},
      {"torch.distributed.launch", "PyTorch's launcher; also torchrun", nullptr, torch_launch_flags,
       translate_torch_launch},
      {"gpustat", "A line for each NVIDIA GPU", nullptr, nullptr, nullptr, run_gpustat},
      {"gpustat_web", "A page with the GPUs of many hosts", nullptr, gpustat_web_flags,
       translate_gpustat_web}};
  return tools;
}

std::string native_launch_line(const LaunchTranslation& launch, const std::string& command) {
  const LaunchRequest& request = launch.request;
  std::string variables;
  for (const auto& [name, value] : launch.variables)
    variables += name + "=" + shell_word(value) + " ";
  Words words{"residua", "launch", "-np", std::to_string(request.ranks.value())};
  if (!request.hosts.empty()) words.insert(words.end(), {"-H", format_hosts(request.hosts)});
  if (request.ssh_port) words.insert(words.end(), {"-p", std::to_string(*request.ssh_port)});
  if (request.ssh_key) words.insert(words.end(), {"--ssh-key", *request.ssh_key});
  for (const std::string& argument : request.launcher_arguments)
    words.push_back("--launcher-arg=" + argument);
  return variables + shell_line(words) + " " + command;
}

const Tool* find_tool(const std::string& word) {
  std::string name = file_name_of(word);
  if (name.ends_with(".py")) name.resize(name.size() - 3);
  if (name == "torchrun" || name == "torch.distributed.run") name = "torch.distributed.launch";
  if (name == "gpustat-web") name = "gpustat_web";
  const auto found = std::ranges::find(all_tools(), name, &Tool::name);
  return found == all_tools().end() ? nullptr : &*found;
}

std::optional<ToolCall> find_tool_call(const Words& command) {
  auto word = command.begin();
  const auto skip_if = [&](const auto& matches) {
    const bool skipped = word != command.end() && matches(*word);
    if (skipped) ++word;
    return skipped;
  };
  const bool ours =
      skip_if([](const std::string& next) { return file_name_of(next) == "residua"; });
  if (!skip_if([](const std::string& next) { return next == "as"; }) && ours) return std::nullopt;
  bool module = false;
  if (skip_if(is_python)) {
    while (skip_if([](const std::string& next) { return next.starts_with('-'); })) {
      const std::string& option = *(word - 1);
      module = option == "-m";
      if ((option == "-W" || option == "-X") && word != command.end()) ++word;
    }
  }
  if (word == command.end()) return std::nullopt;
  const Tool* tool = find_tool(*word);
  if (tool == nullptr && module) tool = find_tool(word->substr(word->rfind('.') + 1));
  if (tool == nullptr) return std::nullopt;
  return ToolCall{tool, {word + 1, command.end()}};
}

}  // namespace residua::compat
