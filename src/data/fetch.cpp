#include "data/fetch.h"

#include <algorithm>

#include "base/checksum.h"
#include "base/environment.h"
#include "base/error.h"
#include "data/formats/gzip.h"

namespace residua {
namespace {

namespace fs = std::filesystem;

struct PublicSet {
  std::string name;
  std::string home;
  /// Each file has its SHA-256. All are gzipped.
  std::vector<std::pair<std::string, std::string>> files;
};

std::vector<PublicSet> public_sets() {
  return {{"cifar10",
           "https://www.cs.toronto.edu/~kriz",
           {{"cifar-10-binary.tar.gz",
             "c4a38c50a1bc5f3a1c5537f2155ab9d68f9f25eb1ed8d9ddda3db29a59bca1dd"}}},
          {"fashion-mnist",
           "https://raw.githubusercontent.com/zalandoresearch/fashion-mnist/master/data/fashion",
           {{"train-images-idx3-ubyte.gz",
             "3aede38d61863908ad78613f6a32ed271626dd12800ba2636569512369268a84"},
            {"train-labels-idx1-ubyte.gz",
             "a04f17134ac03560a47e3764e11b92fc97de4d1bfaf8ba1a3aa29af54cc90845"},
            {"t10k-images-idx3-ubyte.gz",
             "346e55b948d973a97e58d2351dde16a484bd415d4595297633bb08f03db6a073"},
            {"t10k-labels-idx1-ubyte.gz",
             "67da17c76eaffca5446c3361aaab5c3cd6d1c2608764d35dfb1850b086bf8dd5"}}}};
}

/// Inflates the whole file, which makes zlib verify its checksum.
void check_gzip(const fs::path& file) {
  const Bytes stored = read_file(file, Index{1} << 30, ErrorKind::data);
  if (!as_text(stored).starts_with("\x1f\x8b")) fail_data("it is not gzipped");
  MaybeGzipReader reader(stored, file.filename().string());
  while (!reader.read(Index{1} << 20).empty()) {
  }
}

}  // namespace

std::vector<std::string> fetchable_data_sets() {
  std::vector<std::string> names;
  for (const PublicSet& set : public_sets()) names.push_back(set.name);
  return names;
}

std::vector<std::string> cached_data_set_files() {
  std::vector<std::string> paths;
  for (const PublicSet& set : public_sets()) {
    for (const auto& file : set.files)
      paths.push_back(fmt::format("data/{}/{}", set.name, file.first));
  }
  return paths;
}

fs::path fetch_data_set(const std::string& name, const Notices& notices, bool check_cached) {
  const std::vector<PublicSet> sets = public_sets();
  const auto set = std::ranges::find(sets, name, &PublicSet::name);
  require(set != sets.end(), "only a known data set is fetched");
  const fs::path folder = download_folder("data") / name;
  const std::optional<std::string> mirror = variable("RESIDUA_MIRROR");
  for (const auto& [file, sha256] : set->files) {
    Download wanted = with_notices({.name = name,
                                    .url = fmt::format("{}/{}", mirror.value_or(set->home), file),
                                    .file = folder / file,
                                    .check = check_gzip},
                                   notices);
    if (check_cached) discard_if_damaged(wanted);
    if (std::error_code ignored; fs::exists(wanted.file, ignored)) continue;
    // A mirror may have packed the same data anew, so only gzip's own checksum binds it.
    if (!mirror) wanted.sha256 = sha256;
    download(wanted);
    if (mirror && sha256_of(wanted.file) != sha256)
      notices.warn(fmt::format("{} is intact, but is not the published file, whose SHA-256 is {}.",
                               wanted.url, sha256));
  }
  return set->files.size() == 1 ? folder / set->files.front().first : folder;
}

fs::path locate_data(const std::string& given, const Notices& notices) {
  std::error_code ignored;
  const bool by_name =
      std::ranges::count(fetchable_data_sets(), given) > 0 && !fs::exists(given, ignored);
  return by_name ? fetch_data_set(given, notices) : fs::path(given);
}

Download with_notices(Download wanted, const Notices& notices) {
  wanted.progress = [&, work = "bytes of " + wanted.file.filename().string()](
                        Index done, Index total) { notices.progress(work, done, total); };
  wanted.warn = notices.warn;
  return wanted;
}

}  // namespace residua
