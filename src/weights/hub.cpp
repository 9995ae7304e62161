#include "weights/hub.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/environment.h"
#include "base/error.h"
#include "base/text.h"
#include "data/fetch.h"
#include "data/layout/names.h"
#include "weights/hub_settings.h"
#include "weights/model_card.h"
#include "weights/pytorch_file.h"
#include "weights/tensor_names.h"

namespace residua {
namespace {

namespace fs = std::filesystem;

constexpr const char* weights_file = "model.safetensors";
constexpr const char* pickled_weights_file = "pytorch_model.bin";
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

/// Tells whether the folder has every file of the model, and intact weights.
bool holds_whole_model(const fs::path& folder, const std::string& name) {
  return !data_error_from([&] {
    std::ignore = foreign_model(name, text_at(folder / config_file),
                                [&] { return text_at(folder / processor_file); });
    SafetensorsFile::check_layout(folder / weights_file);
  });
}

/// With a copy of our own, a resumed run keeps its starting weights when the other cache moves on
/// to a newer commit. Returns the snapshot itself if our cache is full or read-only.
fs::path copy_snapshot(const fs::path& snapshot, const fs::path& folder) try {
  for (const char* file : {config_file, processor_file, weights_file}) {
    if (fs::exists(snapshot / file)) adopt_download(snapshot / file, folder / file);
  }
  return folder;
} catch (const Error&) {
  return snapshot;
}

/// A name such as timm/resnet50.a1_in1k that is no file was probably meant for the hub.
void refuse_bare_hub_name(const std::string& given) {
  const std::vector<std::string_view> parts = split(given, '/');
  const std::string extension = fs::path(given).extension().string();
  std::error_code ignored;
  if (parts.size() > 2 || !std::ranges::all_of(parts, is_plain_word) ||
      fs::exists(parts.front(), ignored) ||
      is_named(extension, {".safetensors", ".pth", ".pt", ".ckpt", ".bin", ".tar"}) ||
      (parts.size() == 1 && given.find("_in") == std::string::npos))
    return;
  fail_data(in_file(given), "there is no such file.",
            Remedy("For a model on the Hugging Face hub, write hf:{}{}.",
                   parts.size() == 1 ? "timm/" : "", given));
}

}  // namespace

bool names_hub_model(std::string_view name) {
  return name.starts_with("hf:") || name.starts_with("hf-hub:") || name.starts_with("hf_hub:");
}

std::vector<std::string> cached_hub_files() {
  std::vector<std::string> patterns;
  for (const char* file : {weights_file, config_file, processor_file})
    patterns.push_back(fmt::format("hub/*/*/*/{}", file));
  return patterns;
}

fs::path fetch_hub_model(const std::string& name, const Notices& notices) {
  const std::size_t at = std::min(name.find('@'), name.size());
  const std::string repository = name.substr(0, at).substr(name.find(':') + 1);
  const std::string revision = at < name.size() ? name.substr(at + 1) : "main";
  const std::vector<std::string_view> parts = split(repository, '/');
  const std::vector<std::string_view> revision_parts = split(revision, '/');
  if (parts.size() != 2 || !std::ranges::all_of(parts, is_plain_word) ||
      !std::ranges::all_of(revision_parts, is_plain_word)) {
    fail_usage(
        in_file(name),
        "expected hf:OWNER/NAME or hf:OWNER/NAME@REVISION, such as hf:timm/resnet50.a1_in1k.");
  }
  // A revision such as refs/pr/1 is one segment of the URL.
  const std::string segment = join({revision_parts.begin(), revision_parts.end()}, "%2F");
  fs::path folder = download_folder("hub") / repository / segment;
  if (holds_whole_model(folder, name)) return folder;
  if (const fs::path snapshot = hub_snapshot(repository, revision);
      holds_whole_model(snapshot, name))
    return copy_snapshot(snapshot, folder);
  const auto fetch = [&](const char* file, decltype(Download::check) check) {
    Download wanted = with_notices(
        {.name = name,
         .url = fmt::format("{}/{}/resolve/{}/{}", hub_endpoint(), repository, segment, file),
         .file = folder / file,
         .check = std::move(check),
         .from_hub = true},
        notices);
    discard_if_damaged(wanted);
    if (std::error_code ignored; hub_is_offline() && !fs::exists(wanted.file, ignored)) {
      fail(in_file(name), "is not in the cache, and HF_HUB_OFFLINE or TRANSFORMERS_OFFLINE is set.",
           Remedy("Run residua fetch {} without it.", name));
    }
    if (const auto token = hub_token()) wanted.headers = {"Authorization: Bearer " + *token};
    if (const auto seconds = number_variable("HF_HUB_DOWNLOAD_TIMEOUT"); seconds > 0)
      wanted.stall_seconds = std::min<Index>(*seconds, 3600);
    download(wanted);
    return wanted.file;
  };
  // A variant that we do not have is refused before its weights are downloaded.
  std::ignore = foreign_model(name, text_at(fetch(config_file, check_json)),
                              [&] { return text_at(fetch(processor_file, check_json)); });
  fetch(weights_file, SafetensorsFile::check_layout);
  return folder;
}

SafetensorsFile open_weights(const std::string& given, const Notices& notices) {
  std::error_code ignored;
  refuse_bare_hub_name(given);
  fs::path path = names_hub_model(given) ? fetch_hub_model(given, notices) : fs::path(given);
  for (const char* name : {weights_file, pickled_weights_file}) {
    if (fs::is_directory(path, ignored) && fs::exists(path / name, ignored)) path /= name;
  }
  SafetensorsFile file =
      is_pytorch_file(path) ? read_pytorch_file(path, notices) : SafetensorsFile::read(path);
  if (has_card(file)) return file;
  adopt_our_names(file, notices);
  const fs::path folder = path.parent_path();
  // A config.json beside a file of another name would describe some other model.
  if ((path.filename() == weights_file || path.filename() == pickled_weights_file) &&
      fs::exists(folder / config_file, ignored)) {
    ModelCard card = foreign_model(given, text_at(folder / config_file),
                                   [&] { return text_at(folder / processor_file); });
    // timm leaves input_size as it was when a model is made with other channels.
    card.preprocessing.set_channels(read_card(file).preprocessing.channels);
    file.translate(std::identity(), card_as_metadata(card));
  }
  return file;
}

}  // namespace residua
