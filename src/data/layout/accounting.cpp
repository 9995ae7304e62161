#include "data/layout/accounting.h"

#include <algorithm>
#include <set>

#include "base/text.h"
#include "data/layout/folder_roles.h"
#include "data/layout/names.h"

namespace residua {
namespace {

const char* conversion_of(std::string_view format) {
  if (format == "DICOM") return dicom_conversion;
  if (format == "Parquet" || format == "Arrow")
    return "Write its images into class folders with pyarrow, as \"Converting\" in docs/data.md "
           "shows.";
  if (format == "Excel") return "Save it as \"CSV UTF-8\".";
  if (format == "7z" || format == "RAR") return "Unpack it, or pack it again as zip or tar.";
  if (format == "HDF5" || format == "MATLAB")
    return "Save its images and labels with numpy.savez(FILE, images=x, labels=y).";
  return "Convert it to class folders of PNG, JPEG or TIFF files.";
}

}  // namespace

std::vector<LeftOut> count_left_out(const FileTree& tree, const Parts& parts,
                                    const Reading& reading) {
  std::vector<bool> counted(tree.file_count());
  for (const auto& [kind, part] : parts) {
    for (const Index file : part.files) {
      if (file != no_file) counted[file] = true;
    }
  }
  std::vector<LeftOut> left_out;
  const auto add = [&](const std::string& reason, Index file) {
    if (counted[file]) return;
    counted[file] = true;
    auto entry = std::ranges::find(left_out, reason, &LeftOut::reason);
    if (entry == left_out.end()) entry = left_out.insert(entry, {reason, 0, tree.path(file)});
    ++entry->count;
  };
  for (const auto& [reason, files] : reading.exclusions) {
    for (const Index file : files) add(reason, file);
  }
  for (Index file = 0; file < tree.file_count(); ++file) {
    if (tree.kind(file) == FileKind::image) add(reading.other_images, file);
    if (tree.kind(file) == FileKind::foreign_image)
      add(fmt::format("{}, which is not supported", foreign_format_of(tree.name(file))), file);
  }
  if (const TextList& hidden = tree.listing().hidden_images; hidden.size() > 0)
    left_out.push_back(
        {"hidden, or left by a desktop", hidden.size(), (tree.root() / hidden[0]).string()});
  return left_out;
}

void check_all_was_listed(const FileTree& tree, const Parts& parts, const Notices& notices) {
  const FileListing& listing = tree.listing();
  if (listing.unlisted_folders.size() == 0) return;
  // A folder that cannot be listed may be a class, if it lies beside one, or a part of one.
  std::set<std::string_view> used;
  for (const auto& [kind, part] : parts) {
    for (const Index file : part.files) {
      if (file != no_file)
        used.insert(listing.folder_paths[tree.folder(tree.folder_of(file)).parent]);
    }
  }
  for (Index i = 0; i < listing.unlisted_folders.size(); ++i) {
    const std::string_view folder = listing.unlisted_folders[i];
    const bool matters = std::ranges::any_of(used, [&](std::string_view around) {
      return folder.starts_with(around) || around.starts_with(folder);
    });
    if (matters || parts.empty() || split_in_path(folder))
      fail_data("{}", listing.listing_errors[i]);
    notices.warn(fmt::format("passing over {}", listing.listing_errors[i]));
  }
}

void refuse_format(const std::filesystem::path& file, const std::string& subject) {
  const std::string_view format = foreign_format_of(file.filename().string());
  const std::string what = subject == file.string()
                               ? "is"
                               : fmt::format("holds no data set, but {}, which is", file.string());
  fail_data(in_file(subject), "{} {}, a format that Residua does not read.", what,
            format == "Excel" ? "a spreadsheet of Excel's" : format,
            Remedy("{}", conversion_of(format)));
}

void refuse_tree(const FileTree& tree) {
  const std::string root = tree.root().string();
  for (const FileKind kind : {FileKind::foreign_image, FileKind::foreign_container}) {
    const FileIds files = tree.files_of_kind(kind);
    if (std::ssize(files) > (kind == FileKind::foreign_image ? tree.folder(0).images : 0))
      refuse_format(tree.path(files.front()), root);
  }
  for (const FileKind kind : {FileKind::records, FileKind::idx_images, FileKind::npz, FileKind::npy,
                              FileKind::tar, FileKind::zip}) {
    for (const Index file : tree.files_of_kind(kind)) {
      if (!tree.is_in_archive(file)) continue;
      fail_data(in_file(tree.path(file)), "cannot be read inside an archive.",
                Remedy("Unpack {} first.", tree.holder(file)));
    }
  }
  if (tree.folder(0).images > 0) {
    fail_data(
        in_file(root), "found {} images, but no class folders and no list of their labels.",
        format_count(tree.folder(0).images),
        Remedy("Put them in a folder per class, as in train/cat/1.jpg, or give a table of paths "
               "and labels with --data. Add --labels-from names if their names begin with "
               "their labels, as in cat.1.jpg."));
  }
  fail_data(
      in_file(root), "found no data set.",
      Remedy("Expected a folder per class, as in train/cat/1.jpg, or TFRecord, TFDS, WebDataset, "
             "NumPy, CIFAR or IDX files, or a list of paths and labels."));
}

}  // namespace residua
