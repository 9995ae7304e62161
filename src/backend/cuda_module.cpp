#include "backend/cuda_module.h"

#include "base/error.h"
#include "base/modules.h"
#include "base/text.h"

namespace residua {
namespace {

template <class Use>
auto with_first_working_module(const Use& use) {
  std::vector<std::string> reasons;
  for (const int major : {13, 12}) {
    const std::filesystem::path file = module_path(fmt::format("cuda{}", major));
    if (std::error_code ignored; !std::filesystem::exists(file, ignored)) continue;
    try {
      return use(load_table<CudaModule>(file, "residua_cuda_module"));
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::failure) throw;
      reasons.emplace_back(error.what());
    }
  }
  if (reasons.empty())
    fail("this installation has no CUDA module. Build one with ./run --with-cuda build.");
  fail("{}", join(reasons, " Also, "));
}

}  // namespace

std::unique_ptr<Backend> open_cuda(bool deterministic, int local_rank) {
  return with_first_working_module(
      [&](const CudaModule& cuda) { return cuda.open(deterministic, local_rank); });
}

Planner open_cuda_planner(const std::string& chip) {
  return with_first_working_module([&](const CudaModule& cuda) { return cuda.planner(chip); });
}

}  // namespace residua
