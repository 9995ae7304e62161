#include "weights/hub_settings.h"

#include <algorithm>
#include <array>

#include "base/environment.h"
#include "base/error.h"
#include "base/files.h"
#include "base/text.h"

namespace residua {
namespace {

namespace fs = std::filesystem;

/// Returns the first of the variables that is set.
std::optional<std::string> first_variable(std::initializer_list<const char*> names) {
  for (const char* name : names) {
    if (auto value = variable(name)) return value;
  }
  return std::nullopt;
}

bool is_switched_on(std::initializer_list<const char*> names) {
  constexpr std::array<std::string_view, 4> spellings{"1", "on", "yes", "true"};
  return std::ranges::count(spellings, lowercase(first_variable(names).value_or(""))) > 0;
}

fs::path path_in(std::initializer_list<const char*> names, const fs::path& otherwise) {
  const std::string path = first_variable(names).value_or(otherwise.string());
  return path.starts_with("~/") ? variable("HOME").value_or("") + path.substr(1) : path;
}

fs::path hub_home() {
  return path_in({"HF_HOME"}, path_in({"XDG_CACHE_HOME"}, "~/.cache") / "huggingface");
}

/// Returns empty text for a file that is not there.
std::string short_text_in(const fs::path& file) {
  std::string text;
  std::ignore = data_error_from([&] { text = as_text(read_file(file, 1 << 16, ErrorKind::data)); });
  return std::string(trim(text));
}

}  // namespace

std::string hub_endpoint() {
  std::string endpoint = variable("HF_ENDPOINT").value_or("https://huggingface.co");
  if (endpoint.ends_with('/')) endpoint.pop_back();
  return endpoint;
}

bool hub_is_offline() { return is_switched_on({"HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"}); }

std::optional<std::string> hub_token() {
  if (is_switched_on({"HF_HUB_DISABLE_IMPLICIT_TOKEN"})) return std::nullopt;
  std::string token =
      first_variable({"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"})
          .value_or(short_text_in(path_in({"HF_TOKEN_PATH"}, hub_home() / "token")));
  // A line break would end the header that carries it.
  std::erase_if(token, [](unsigned char letter) { return std::isspace(letter) != 0; });
  return token.empty() ? std::nullopt : std::optional(token);
}

fs::path hub_snapshot(const std::string& repository, const std::string& revision) {
  const fs::path folder =
      path_in({"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"}, hub_home() / "hub") /
      fmt::format("models--{}--{}", split(repository, '/')[0], split(repository, '/')[1]);
  // A branch or a tag is a file that holds its commit's hash.
  const std::string commit = short_text_in(folder / "refs" / revision);
  return folder / "snapshots" / (commit.empty() ? revision : commit);
}

}  // namespace residua
