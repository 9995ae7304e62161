#include "weights/hub.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/environment.h"
#include "base/error.h"
#include "base/text.h"
#include "data/fetch.h"
#include "weights/model_card.h"

namespace residua {
namespace {

namespace fs = std::filesystem;

constexpr const char* weights_file = "model.safetensors";
constexpr const char* config_file = "config.json";
constexpr const char* processor_file = "preprocessor_config.json";

/// Tells whether a part of a model's name is safe as a folder's name and in a URL.
bool is_plain_word(std::string_view word) {
  const auto plain = [](unsigned char letter) {
    return std::isalnum(letter) != 0 || letter == '-' || letter == '_' || letter == '.';
  };
  return !word.empty() && word.size() <= 96 && word[0] != '.' && std::ranges::all_of(word, plain);
}

std::string text_at(const fs::path& file) {
  return std::string(as_text(read_file(file, Index{64} << 20, ErrorKind::data)));
}

void check_json(const fs::path& file) {
  if (!nlohmann::json::accept(text_at(file))) fail_data("it is not JSON");
}

}  // namespace

fs::path fetch_hub_model(const std::string& name, const Notices& notices) {
  const std::size_t at = std::min(name.find('@'), name.size());
  const std::string repository = name.substr(hub_prefix.size(), at - hub_prefix.size());
  const std::string revision = at < name.size() ? name.substr(at + 1) : "main";
  const std::vector<std::string_view> parts = split(repository, '/');
  if (parts.size() != 2 || !std::ranges::all_of(parts, is_plain_word) || !is_plain_word(revision)) {
    fail_usage(
        in_file(name),
        "expected hf:OWNER/NAME or hf:OWNER/NAME@REVISION, such as hf:timm/resnet50.a1_in1k.");
  }
  const fs::path folder = download_folder("hub") / repository / revision;
  std::string endpoint = variable("HF_ENDPOINT").value_or("https://huggingface.co");
  if (endpoint.ends_with('/')) endpoint.pop_back();
  const auto fetch = [&](const char* file, decltype(Download::check) check) {
    std::error_code ignored;
    if (variable("HF_HUB_OFFLINE") == "1" && !fs::exists(folder / file, ignored)) {
      fail(in_file(name), "is not in the cache, and HF_HUB_OFFLINE is set.",
           Remedy("Run residua fetch {} without it.", name));
    }
    Download wanted{name,
                    fmt::format("{}/{}/resolve/{}/{}", endpoint, repository, revision, file),
                    folder / file,
                    {},
                    std::move(check)};
    if (const auto token = variable("HF_TOKEN"))
      wanted.headers = {"Authorization: Bearer " + *token};
    download_showing_progress(std::move(wanted), notices);
    return folder / file;
  };
  // A variant that we do not have is refused before its weights are downloaded.
  std::ignore = foreign_model(name, text_at(fetch(config_file, check_json)),
                              [&] { return text_at(fetch(processor_file, check_json)); });
  fetch(weights_file, [](const fs::path& file) { std::ignore = SafetensorsFile::read(file); });
  return folder;
}

SafetensorsFile open_weights(const std::string& given, const Notices& notices) {
  std::error_code ignored;
  fs::path path = given.starts_with(hub_prefix) ? fetch_hub_model(given, notices) : fs::path(given);
  if (fs::is_directory(path, ignored) && fs::exists(path / weights_file, ignored))
    path /= weights_file;
  SafetensorsFile file = SafetensorsFile::read(path);
  if (has_card(file)) return file;
  file.translate(torchvision_name, file.metadata());
  const fs::path folder = path.parent_path();
  // A config.json beside a file of another name would describe some other model.
  if (path.filename() == weights_file && fs::exists(folder / config_file, ignored)) {
    const ModelCard card = foreign_model(given, text_at(folder / config_file),
                                         [&] { return text_at(folder / processor_file); });
    file.translate(std::identity(), card_as_metadata(card));
  }
  return file;
}

}  // namespace residua
