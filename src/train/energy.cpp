#include "train/energy.h"

#include <nlohmann/json.hpp>

namespace residua {

EnergyUse gather_energy(World& world, const Consumption& own, bool on_host, Index images) {
  const bool counted_by_another = on_host && world.neighbours().front() != world.rank();
  nlohmann::json told = nlohmann::json::object();
  if (own.joules) told["joules"] = counted_by_another ? 0 : *own.joules;
  if (own.throttling) told["throttling"] = *own.throttling;
  EnergyUse use{images > 0 ? Figure(0) : Figure(), {}};
  for (const std::string& text : world.gather(told.dump())) {
    told = nlohmann::json::parse(text);
    if (!told.contains("joules")) use.joules_per_image.reset();
    if (use.joules_per_image)
      *use.joules_per_image += told["joules"].get<double>() / static_cast<double>(images);
    auto& throttling = use.throttling.emplace_back();
    if (told.contains("throttling"))
      throttling = told["throttling"].get<std::map<std::string, double>>();
  }
  return use;
}

}  // namespace residua
