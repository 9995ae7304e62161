#include "data/fetch.h"

#include <algorithm>

#include "base/environment.h"
#include "base/error.h"
#include "data/formats/gzip.h"

namespace residua {
namespace {

namespace fs = std::filesystem;

struct PublicSet {
  std::string name;
  std::string home;
  /// All of these files are gzipped.
  std::vector<std::string> files;
};

std::vector<PublicSet> public_sets() {
  return {{"cifar10", "https://www.cs.toronto.edu/~kriz", {"cifar-10-binary.tar.gz"}},
          {"fashion-mnist",
           "https://raw.githubusercontent.com/zalandoresearch/fashion-mnist/master/data/fashion",
           {"train-images-idx3-ubyte.gz", "train-labels-idx1-ubyte.gz", "t10k-images-idx3-ubyte.gz",
            "t10k-labels-idx1-ubyte.gz"}}};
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

fs::path fetch_data_set(const std::string& name, const Notices& notices) {
  const std::vector<PublicSet> sets = public_sets();
  const auto set = std::ranges::find(sets, name, &PublicSet::name);
  require(set != sets.end(), "only a known data set is fetched");
  const fs::path folder = download_folder("data") / name;
  const std::string home = variable("RESIDUA_MIRROR").value_or(set->home);
  for (const std::string& file : set->files) {
    download_showing_progress(
        {name, fmt::format("{}/{}", home, file), folder / file, {}, check_gzip}, notices);
  }
  return set->files.size() == 1 ? folder / set->files.front() : folder;
}

fs::path locate_data(const std::string& given, const Notices& notices) {
  std::error_code ignored;
  const bool by_name =
      std::ranges::count(fetchable_data_sets(), given) > 0 && !fs::exists(given, ignored);
  return by_name ? fetch_data_set(given, notices) : fs::path(given);
}

void download_showing_progress(Download wanted, const Notices& notices) {
  wanted.progress = [&, work = "bytes of " + wanted.file.filename().string()](
                        Index done, Index total) { notices.progress(work, done, total); };
  download(wanted);
}

}  // namespace residua
