#pragma once

#include <functional>

#include "base/files.h"

namespace residua {

struct TarMember {
  std::string name;
  /// Of its contents, which reach past the end of a file that is cut short.
  Index offset = 0;
  Index size = 0;
};

[[nodiscard]] bool is_tar_file(std::string_view name);
[[nodiscard]] bool begins_with_tar_header(std::string_view bytes);

/// Visits the regular files of a ustar, GNU or pax archive. Where a header is damaged, it tells
/// `damaged` the offset and goes on at the next intact one.
void walk_tar(const InputFile& file, const std::function<void(const TarMember&)>& visit,
              const std::function<void(Index offset)>& damaged);

}  // namespace residua
