#include "backend/opencl_module.h"

#include <gmock/gmock.h>

#include <fstream>

#include "support/helpers.h"

namespace residua::testing {
namespace {

void add_render_node(const fs::path& root, const std::string& node, const std::string& address,
                     const std::string& vendor) {
  const fs::path device = root / "sys/devices" / address;
  for (const fs::path& folder : {device, root / "dev/dri", root / "sys/class/drm" / node})
    fs::create_directories(folder);
  std::ofstream(device / "vendor") << vendor << '\n';
  std::ofstream(root / "dev/dri" / node) << "";
  fs::create_directory_symlink(device, root / "sys/class/drm" / node / "device");
}

TEST(Presence, OnlyIntelsDiscreteCardsCount) {
  const ScratchFolder root;
  EXPECT_FALSE(intel_card_present(root.path()));
  add_render_node(root.path(), "renderD128", "0000:00:02.0", "0x8086");
  add_render_node(root.path(), "renderD129", "0000:03:00.0", "0x1002");
  EXPECT_FALSE(intel_card_present(root.path()));
  add_render_node(root.path(), "renderD130", "0000:29:00.0", "0x8086");
  EXPECT_TRUE(intel_card_present(root.path()));
}

}  // namespace
}  // namespace residua::testing
