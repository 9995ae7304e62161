#include "data/formats/shards.h"

#include <glob.h>
#include <sys/resource.h>

#include <algorithm>
#include <atomic>
#include <memory>

#include "base/error.h"
#include "base/parallel.h"
#include "base/text.h"
#include "data/formats/gzip.h"
#include "data/formats/unpacked_copies.h"

namespace residua {
namespace {

namespace fs = std::filesystem;

/// All sets of the process share one allowance of file descriptors.
std::atomic<Index> files_kept_open = 0;

Index descriptor_allowance() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  return static_cast<Index>(std::min<rlim_t>(limit.rlim_cur / 2, 1U << 16U)) - thread_count();
}

/// Reads images out of shards, from any thread.
class ShardedImages {
 public:
  ShardedImages(Paths shards, TextList files, std::vector<Place> places, Unwrap unwrap)
      : shards_(std::move(shards)),
        files_(std::move(files)),
        places_(std::move(places)),
        unwrap_(std::move(unwrap)) {}

  [[nodiscard]] std::string name(Index image) const {
    const Place& place = places_[image];
    const auto first = std::ranges::lower_bound(places_, place.shard, {}, &Place::shard);
    return fmt::format("{}, record {} at byte {}", shards_[place.shard].string(),
                       image - (first - places_.begin()), place.offset);
  }

  [[nodiscard]] std::string file_with(Index image) const {
    return std::string(files_.path(places_[image].shard));
  }

  [[nodiscard]] Bytes read(Index image) {
    const Place& place = places_[image];
    Bytes record;
    if (const auto error = data_error_from(
            [&] { record = files_.open(place.shard)->read(place.offset, place.length); })) {
      fail_data(in_file(name(image)), "cannot be read: {}", *error);
    }
    if (const auto error = data_error_from([&] { record = unwrap_(std::move(record), place); })) {
      fail_data(in_file(name(image)), "{}.", *error, Remedy("Copy or write the file again."));
    }
    return record;
  }

 private:
  /// Messages name `shards_`. Reads go to `files_`, which for gzipped shards are unpacked copies.
  Paths shards_;
  OpenFiles files_;
  std::vector<Place> places_;
  Unwrap unwrap_;
};

ImageIndex join_indexes(std::vector<ImageIndex> parts) {
  ImageIndex whole;
  std::size_t count = 0;
  for (const ImageIndex& part : parts) count += part.places.size();
  whole.places.reserve(count);
  whole.labels.reserve(count);
  Vocabulary names;
  for (ImageIndex& part : parts) {
    std::vector<std::int32_t> renamed;
    for (const std::string& name : part.names.strings()) renamed.push_back(names.number_of(name));
    for (const std::int32_t label : part.labels) {
      whole.labels.push_back(renamed.empty() || label == no_label ? label : renamed[label]);
    }
    for (Place place : part.places) {
      place.shard = static_cast<std::uint32_t>(whole.files.size());
      whole.places.push_back(place);
    }
    whole.files.append(part.files);
    whole.unused_images.append(part.unused_images);
    whole.sources.append(part.sources);
    part = {};
  }
  whole.names = std::move(names.texts);
  return whole;
}

/// Writes out the ranges and lists between braces, as in {007..010} or {train,val}.
std::vector<std::string> with_braces_expanded(const std::string& pattern) {
  constexpr Index max_shards = 100'000;
  std::vector<std::string> done;
  for (std::vector<std::string> waiting{pattern}; !waiting.empty();) {
    const std::string text = std::move(waiting.back());
    waiting.pop_back();
    const std::size_t close = text.find('}');
    const std::size_t open = text.rfind('{', close);
    if (close == std::string::npos || open == std::string::npos) {
      done.push_back(text);
      continue;
    }
    const std::string inner = text.substr(open + 1, close - open - 1);
    const auto add = [&](std::string_view choice) {
      if (std::ssize(done) + std::ssize(waiting) >= max_shards) {
        fail_data(in_file(pattern), "names more than the limit of {} shards.",
                  format_count(max_shards), Remedy("Check its ranges."));
      }
      waiting.push_back(text.substr(0, open).append(choice).append(text, close + 1));
    };
    const std::size_t dots = inner.find("..");
    const auto first = parse_integer(inner.substr(0, dots));
    const auto last =
        dots == std::string::npos ? std::nullopt : parse_integer(inner.substr(dots + 2));
    if (first && last) {
      for (Index i = *last; i >= std::max<Index>(*first, 0); --i)
        add(fmt::format("{:0{}}", i, dots));
    } else {
      for (const std::string_view choice : split(inner, ',')) add(choice);
    }
  }
  return done;
}

}  // namespace

OpenFiles::OpenFiles(TextList paths)
    : paths_(std::move(paths)), open_(paths_.size()), allowance_(descriptor_allowance()) {}

OpenFiles::~OpenFiles() {
  files_kept_open -= std::ranges::count_if(open_, [](const auto& file) { return file != nullptr; });
}

std::shared_ptr<const InputFile> OpenFiles::open(Index i) {
  if (const std::scoped_lock lock(mutex_); open_[i]) return open_[i];
  auto file = std::make_shared<const InputFile>(paths_[i]);
  const std::scoped_lock lock(mutex_);
  if (!open_[i] && files_kept_open < allowance_) {
    open_[i] = file;
    ++files_kept_open;
  }
  return file;
}

ImageIndex index_shards(const Paths& shards, const ShardScan& scan, const Notices& notices) {
  std::vector<ImageIndex> parts(shards.size());
  ProgressCounter progress(notices, "indexing shards", std::ssize(shards));
  parallel_parts(std::ssize(shards), [&](Index i) {
    ImageIndex& part = parts[i];
    part.sources.watch(shards[i]);
    const fs::path plain = unpacked(shards[i]);
    if (plain != shards[i]) part.sources.watch_own(plain);
    part.files.push_back(fs::absolute(plain).native());
    scan(shards[i], InputFile(plain), part);
    progress.advance();
  });
  return join_indexes(std::move(parts));
}

ImageSet open_shards(const Paths& shards, ImageIndex index, Unwrap unwrap) {
  for (Index i = 0; i < index.files.size(); ++i) lease_unpacked_copy(index.files[i]);
  const auto images = std::make_shared<ShardedImages>(shards, std::move(index.files),
                                                      std::move(index.places), std::move(unwrap));
  return {.origin = shards.size() == 1
                        ? shards.front().string()
                        : fmt::format("{} and {} more", shards.front().string(), shards.size() - 1),
          .labels = std::move(index.labels),
          .read = [images](Index i) { return images->read(i); },
          .name = [images](Index i) { return images->name(i); },
          .file = [images](Index i) { return images->file_with(i); }};
}

std::string_view ReadAhead::view(Index offset, Index count) {
  constexpr Index least = Index{16} << 10;
  count = std::min(count, file_->size() - offset);
  if (count <= 0) return {};
  if (offset < start_ || offset + count > start_ + std::ssize(bytes_)) {
    start_ = offset;
    bytes_ = file_->read(offset, std::max(count, least));
  }
  return as_text(bytes_).substr(offset - start_, count);
}

Paths files_matching(const std::string& pattern) {
  Paths files;
  std::vector<std::string> missing;
  for (const std::string& expanded : with_braces_expanded(pattern)) {
    glob_t found{};
    if (glob(expanded.c_str(), GLOB_NOSORT, nullptr, &found) != 0) missing.push_back(expanded);
    files.insert(files.end(), found.gl_pathv, found.gl_pathv + found.gl_pathc);
    globfree(&found);
  }
  if (!files.empty() && !missing.empty()) {
    fail_data(in_file(pattern), "{} of the shards that it names {} missing, such as {}.",
              missing.size(), missing.size() == 1 ? "is" : "are", std::ranges::min(missing),
              Remedy("Copy them, or match those that are there with a *."));
  }
  std::erase_if(files, [](const fs::path& file) { return file.extension() == ".idx"; });
  std::ranges::sort(files);
  return files;
}

void warn_of_missing_shards(const Paths& shards, const Notices& notices) {
  const std::string first = shards.front().filename().string();
  const auto declared = shard_count_in(first);
  Index expected = declared ? declared->first : 0;
  // Numbered shards whose names do not give their count may still show a gap.
  const std::size_t end = first.find_last_of("0123456789") + 1;
  const std::size_t begin = first.find_last_not_of("0123456789", end - 1) + 1;
  const std::string last = shards.back().filename().string();
  if (expected == 0 && end > 0 && last.size() == first.size() &&
      last.starts_with(first.substr(0, begin)) && first[begin] == '0') {
    expected = parse_integer(last.substr(begin, end - begin)).value_or(0) -
               parse_integer(first.substr(begin, end - begin)).value_or(0) + 1;
  }
  if (shards.size() > 1 && expected > std::ssize(shards)) {
    notices.warn(fmt::format("{}: only {} of its {} shards are there.", shards.front().string(),
                             shards.size(), expected));
  }
}

std::optional<std::pair<Index, std::string_view>> shard_count_in(std::string_view name) {
  const std::size_t at = name.rfind("-of-");
  if (at == std::string_view::npos) return std::nullopt;
  const std::string_view rest = name.substr(at + 4);
  const std::size_t digits = std::min(rest.find_first_not_of("0123456789"), rest.size());
  const auto count = parse_integer(rest.substr(0, digits));
  if (!count) return std::nullopt;
  return std::pair{*count, rest.substr(digits)};
}

}  // namespace residua
