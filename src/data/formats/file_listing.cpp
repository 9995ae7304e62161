#include "data/formats/file_listing.h"

#include <sys/stat.h>

#include <algorithm>
#include <deque>

#include "base/error.h"
#include "base/parallel.h"
#include "base/text.h"
#include "data/formats/file_kinds.h"
#include "data/formats/folders.h"
#include "data/formats/gzip.h"
#include "data/formats/tar.h"

namespace residua {
namespace {

namespace fs = std::filesystem;

constexpr Index max_folder_depth = 32;

/// A folder while it is being listed.
struct FolderNode {
  std::string path;
  const FolderNode* parent = nullptr;
  bool hidden = false;
  std::pair<dev_t, ino_t> identity = {};
  TextList files = {};
  TextList hidden_images = {};
  std::vector<std::string> folder_names = {};
  std::vector<const FolderNode*> children = {};
  Sources sources = {};
  std::optional<std::string> error = {};
};

/// These hold version history or whole copies of the file system, and never a data set's images.
bool is_history(std::string_view name) {
  return name == ".git" || name == ".zfs" || name.starts_with(".snap") || name == "lost+found";
}

void list_node(const fs::path& root, FolderNode& node) {
  fs::path folder = node.path.empty() ? root : root / node.path.substr(0, node.path.size() - 1);
  if (folder.empty()) folder = ".";
  if (struct stat status{}; stat(folder.c_str(), &status) == 0)
    node.identity = {status.st_dev, status.st_ino};
  Index depth = 0;
  for (const FolderNode* above = node.parent; above != nullptr; above = above->parent) {
    if (above->identity == node.identity || ++depth > max_folder_depth) {
      fail_data(in_file(folder), "folders nest more than {} deep.", max_folder_depth,
                Remedy("Look for a link that leads in a circle."));
    }
  }
  node.sources.watch(folder);
  FolderListing listing = list_folder(folder, /*with_clutter=*/true);
  for (const std::string& name : listing.files) {
    if (!node.hidden && !is_clutter(name)) {
      node.files.push_back(name);
    } else if (looks_like_image(name)) {
      node.hidden_images.push_back(node.path + name);
    }
  }
  std::erase_if(listing.folders, is_history);
  node.folder_names = std::move(listing.folders);
}

void append_depth_first(const FolderNode& root, FileListing& listing) {
  for (std::vector<const FolderNode*> waiting{&root}; !waiting.empty();) {
    const FolderNode& node = *waiting.back();
    waiting.pop_back();
    waiting.insert(waiting.end(), node.children.rbegin(), node.children.rend());
    listing.sources.append(node.sources);
    listing.hidden_images.append(node.hidden_images);
    if (node.hidden) continue;
    listing.folder_paths.push_back(node.path);
    listing.names.append(node.files);
    listing.file_ends.push_back(listing.names.size());
    if (!node.error) continue;
    listing.unlisted_folders.push_back(node.path);
    listing.listing_errors.push_back(*node.error);
    // The error may pass without any change of the folder's times.
    listing.sources.unsettled = true;
  }
}

/// Files by their paths, in any order.
struct ArchiveEntries {
  struct Entry {
    /// The folder's path has NUL for each slash, so that sorting gives the depth-first order.
    std::string folder;
    std::string name;
    ArchiveMember member;
  };

  void add(std::string_view path, const ArchiveMember& member) {
    Entry entry{"", "", member};
    bool hidden = false;
    Index depth = 0;
    for (const std::string_view part : split(path, '/')) {
      if (part.empty() || part == ".") continue;
      if (!entry.name.empty()) entry.folder.append(entry.name).push_back('\0');
      entry.name = part;
      hidden = hidden || is_clutter(part) || part.find('\0') != std::string_view::npos ||
               ++depth > max_folder_depth;
    }
    if (!hidden && !entry.name.empty()) entries.push_back(std::move(entry));
    if (hidden && looks_like_image(path)) listing.hidden_images.push_back(path);
  }

  /// Adds the members below `folder`, with `prefix` in its place.
  void add_archive(const fs::path& archive, std::string_view folder, const std::string& prefix) {
    using enum ArchiveMember::Storage;
    listing.sources.watch(archive);
    const bool zipped = as_text(InputFile(archive).read(0, 2)) == "PK" &&
                        kind_of_file(archive.filename().string()) != FileKind::tar;
    const fs::path plain = zipped ? archive : unpacked(archive);
    if (plain != archive) listing.sources.watch_own(plain);
    const auto number = static_cast<std::uint32_t>(listing.archives.size());
    listing.archives.push_back(fs::absolute(plain).native());
    const auto add_member = [&](std::string name, const ArchiveMember& member) {
      if (zipped) std::ranges::replace(name, '\\', '/');
      if (name.starts_with("./")) name.erase(0, 2);
      if (name.starts_with(folder)) add(prefix + name.substr(folder.size()), member);
    };
    const InputFile file(plain);
    if (zipped) {
      walk_zip(file, [&](std::string_view name, const ZipMember& member) {
        add_member(std::string(name), {member, number, zip});
      });
      return;
    }
    walk_tar(
        file,
        [&](const TarMember& member) {
          add_member(member.name, {{.offset = member.offset, .bytes = member.size},
                                   number,
                                   member.is_link ? tar_link : tar});
        },
        [&](Index offset) {
          listing.listing_errors.push_back(fmt::format(
              "{}: is damaged at byte {}, so files may be missing. Copy or download it again.",
              archive.string(), offset));
          listing.unlisted_folders.push_back(prefix);
        });
  }

  [[nodiscard]] FileListing finish() {
    const auto path_of = [](const Entry& entry) { return std::tie(entry.folder, entry.name); };
    // Of two members with one path, the later one counts, as it does when they are unpacked.
    std::ranges::reverse(entries);
    std::ranges::stable_sort(entries, {}, path_of);
    entries.erase(std::ranges::unique(entries, {}, path_of).begin(), entries.end());
    listing.folder_paths.push_back("");
    listing.file_ends.push_back(0);
    std::string_view open;
    for (const Entry& entry : entries) {
      auto shared =
          static_cast<std::size_t>(std::ranges::mismatch(open, entry.folder).in1 - open.begin());
      for (; (shared = entry.folder.find('\0', shared)) != std::string::npos; ++shared) {
        std::string path = entry.folder.substr(0, shared + 1);
        std::ranges::replace(path, '\0', '/');
        listing.folder_paths.push_back(path);
        listing.file_ends.push_back(listing.names.size());
      }
      open = entry.folder;
      listing.names.push_back(entry.name);
      listing.members.push_back(entry.member);
      ++listing.file_ends.back();
    }
    return std::move(listing);
  }

  std::vector<Entry> entries;
  FileListing listing;
};

}  // namespace

Bytes ArchiveMember::extract(const InputFile& file, Index max_bytes) const {
  if (storage == Storage::zip) return extract_zip_member(file, place, max_bytes);
  if (storage == Storage::tar_link) {
    fail_data("is a link in a tar archive.",
              Remedy("Unpack the archive, or make it with tar --dereference --hard-dereference."));
  }
  if (place.bytes > max_bytes)
    fail_data("is past the limit of {}.", format_bytes(max_bytes), Remedy("Remove it."));
  Bytes bytes = file.read(place.offset, place.bytes);
  if (std::ssize(bytes) < place.bytes)
    fail_data("is cut short in its archive.", Remedy("Copy or download the archive again."));
  return bytes;
}

bool is_archive(const fs::path& file) {
  return as_text(InputFile(file).read(0, std::ssize(zip_signature))) == zip_signature ||
         begins_with_tar_header(first_bytes(file));
}

FileListing list_folders(const fs::path& root, const Notices& notices) {
  std::deque<FolderNode> nodes(1);
  for (Range level{0, 1}; level.size() > 0; level = {level.end, std::ssize(nodes)}) {
    ProgressCounter progress(notices, "listing folders", level.size());
    parallel_parts(level.size(), [&](Index i) {
      FolderNode& node = nodes[level.begin + i];
      node.error = data_error_from([&] { list_node(root, node); });
      progress.advance();
    });
    for (Index i = level.begin; i < level.end; ++i) {
      FolderNode& node = nodes[i];
      for (const std::string& name : node.folder_names) {
        node.children.push_back(&nodes.emplace_back(
            FolderNode{node.path + name + "/", &node, node.hidden || is_clutter(name)}));
      }
    }
  }
  if (const auto& error = nodes.front().error) fail_data("{}", *error);
  FileListing listing;
  append_depth_first(nodes.front(), listing);
  return listing;
}

FileListing list_archive(const fs::path& archive, const std::string& folder) {
  ArchiveEntries entries;
  entries.add_archive(archive, folder, "");
  return entries.finish();
}

FileListing open_archives(const fs::path& root, const FileListing& loose, const Notices& notices) {
  ArchiveEntries entries;
  entries.listing.sources = loose.sources;
  entries.listing.hidden_images = loose.hidden_images;
  std::vector<std::string> archives;
  for (Index folder = 0, file = 0; folder < loose.folder_paths.size(); ++folder) {
    for (; file < loose.file_ends[folder]; ++file) {
      const std::string path = std::string(loose.folder_paths[folder]).append(loose.names[file]);
      const FileKind kind = kind_of_file(loose.names[file]);
      if (kind == FileKind::zip || kind == FileKind::tar) {
        archives.push_back(path);
      } else {
        entries.add(path, {});
      }
    }
  }
  ProgressCounter progress(notices, "listing archives", std::ssize(archives));
  for (const std::string& path : archives) {
    entries.add_archive(root / path, "", path + "/");
    progress.advance();
  }
  return entries.finish();
}

}  // namespace residua
