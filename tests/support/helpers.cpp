#include "support/helpers.h"

#include <cstdlib>

#include "base/error.h"
#include "base/text.h"

namespace residua::testing {
namespace {

/// Keeps the tests, and the programs that they start, out of the user's cache.
const bool cache_is_scratch = [] {
  static const ScratchFolder cache;
  return setenv("RESIDUA_CACHE", cache.path().c_str(), 1) == 0;
}();

}  // namespace

std::optional<fs::path> outside_data() {
  const fs::path folder = fs::canonical("/proc/self/exe").parent_path() / "../../../shared/data";
  return fs::exists(folder) ? std::optional(fs::canonical(folder)) : std::nullopt;
}

ScratchFolder::ScratchFolder() {
  std::string pattern = (fs::temp_directory_path() / "residua-test-XXXXXX").string();
  require(mkdtemp(pattern.data()) != nullptr, "a scratch folder can be made");
  path_ = pattern;
}

ScratchFolder::~ScratchFolder() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

fs::path ScratchFolder::write(const fs::path& name, std::string_view contents) const {
  fs::path file = path_ / name;
  fs::create_directories(file.parent_path());
  fs::remove(file);
  append_to_file(file, contents);
  return file;
}

std::string ScratchFolder::read(const fs::path& name) const {
  return std::string(as_text(read_file(path_ / name, Index{1} << 30, ErrorKind::failure)));
}

std::string error_from(ErrorKind kind, const std::function<void()>& action) {
  try {
    action();
  } catch (const Error& error) {
    EXPECT_EQ(error.kind(), kind) << error.what();
    return error.what();
  }
  ADD_FAILURE() << "no error was thrown";
  return "";
}

Request request_for(Command command, std::string_view flags) {
  Request request(command);
  const std::vector<std::string_view> words = split(flags, ' ');
  for (std::size_t i = 0; i + 1 < words.size(); i += 2) request.set(words[i], words[i + 1]);
  return request;
}

void write_colour_folders(const ScratchFolder& scratch, const fs::path& split, Index per_class) {
  const std::array names{"red", "green", "blue"};
  for (Index colour = 0; colour < 3; ++colour) {
    for (Index i = 0; i < per_class; ++i) {
      Image image = noise_image(16 + i % 5, 20 - i % 3, 3, 100 * colour + i + per_class);
      for (Index at = 0; at < std::ssize(image.pixels); ++at) {
        image.pixels[at] =
            static_cast<std::uint8_t>(image.pixels[at] / 2 + (at % 3 == colour ? 120 : 0));
      }
      scratch.write(split / names.at(colour) / fmt::format("{}.{}", i, i % 2 == 0 ? "png" : "JPG"),
                    i % 2 == 0 ? encode_png(image) : encode_jpeg(image, 100));
    }
  }
}

}  // namespace residua::testing
