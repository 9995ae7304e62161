#include "backend/registry.h"

#include <algorithm>

#include "base/error.h"
#include "base/forked.h"

namespace residua {
namespace {

/// The entries are sorted by falling priority, and then by name.
std::vector<BackendEntry>& registered_backends() {
  static std::vector<BackendEntry> entries;
  return entries;
}

const BackendEntry& first_backend(auto matches) {
  const auto found = std::ranges::find_if(registered_backends(), matches);
  require(found != registered_backends().end(), "the back end is registered");
  return *found;
}

}  // namespace

bool register_backend(const BackendEntry& entry) {
  registered_backends().push_back(entry);
  std::ranges::sort(registered_backends(), {},
                    [](const BackendEntry& each) { return std::pair(-each.priority, each.name); });
  return true;
}

std::vector<std::string_view> device_names() {
  std::vector names{automatic_device};
  for (const BackendEntry& entry : registered_backends()) names.push_back(entry.name);
  return names;
}

const BackendEntry& backend_named(std::string_view name) {
  return first_backend([&](const BackendEntry& entry) {
    return name == automatic_device ? entry.present != nullptr && entry.present()
                                    : entry.name == name;
  });
}

const BackendEntry& preferred_gpu() { return first_backend(&BackendEntry::is_gpu); }

const BackendEntry& planning_backend(std::string_view name) {
  const BackendEntry& planning =
      first_backend([](const BackendEntry& entry) { return entry.planner != nullptr; });
  if (name == automatic_device || name == planning.name) return planning;
  fail_usage(for_option("plan-for"), "only --device {} has plans.", planning.name,
             Remedy("Use that, or leave this out."));
}

Index count_usable_gpus(std::string_view name) try {
  const BackendEntry& entry = backend_named(name);
  if (entry.count == nullptr) return 0;
  return std::stoll(
      in_forked_process([&] { return std::to_string(entry.count()); }, /*timeout_seconds=*/60));
} catch (const Error&) {
  return 0;  // The ranks meet the same error when they open their devices, and report it.
}

std::unique_ptr<Backend> open_backend(std::string_view name, const DeviceRequest& request) {
  const BackendEntry& entry = backend_named(name);
  try {
    return entry.open(request);
  } catch (const Error& error) {
    Problem problem = problem_of(error);
    if (name != automatic_device || !entry.is_gpu)
      raise_problem(
          {ErrorKind::failure, for_option("device", name), problem.cause, problem.remedy});
    request.warn(fmt::format("RUNNING ON THE CPU although an {} GPU is present: {}", entry.maker,
                             error.what()));
  }
  return backend_named("cpu").open(request);
}

}  // namespace residua
