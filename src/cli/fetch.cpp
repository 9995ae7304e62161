#include "data/fetch.h"

#include "base/error.h"
#include "base/text.h"
#include "cli/command.h"
#include "report/json.h"
#include "train/hub.h"
#include "train/input.h"

namespace residua::cli {

int fetch_command(const Invocation& invocation) {
  std::vector<std::string> known = fetchable_data_sets();
  const std::string remedy =
      fmt::format("Give {}, or weights such as hf:timm/resnet50.a1_in1k.", join(known, ", "));
  if (invocation.paths.empty()) fail_usage("there is nothing to fetch. {}", remedy);
  for (const std::string name : invocation.paths) {
    if (!name.starts_with(hub_prefix) && std::ranges::count(known, name) == 0) {
      fail_usage("{}: is not known by name. {}", name, remedy);
    }
  }
  Output output(invocation.config);
  const Notices notices = notices_to(output.console().sink());
  std::vector<std::pair<std::string, std::filesystem::path>> fetched;
  for (const std::string name : invocation.paths) {
    fetched.emplace_back(name, name.starts_with(hub_prefix) ? fetch_hub_model(name, notices)
                                                            : fetch_data_set(name, notices));
    output.console().print(
        fmt::format("{} is in {}\n", name, printable(fetched.back().second.string())));
  }
  output.finish("", fetch_json(fetched));
  return 0;
}

}  // namespace residua::cli
