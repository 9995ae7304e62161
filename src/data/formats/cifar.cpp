#include "data/formats/cifar.h"

#include <algorithm>
#include <map>
#include <memory>

#include "base/error.h"
#include "base/text.h"
#include "data/classes.h"
#include "data/formats/file_kinds.h"
#include "data/formats/gzip.h"
#include "data/formats/pickle.h"
#include "data/formats/tar.h"

namespace residua {
namespace {

namespace fs = std::filesystem;

constexpr Index cifar_side = 32;
constexpr Index image_bytes = 3 * cifar_side * cifar_side;
constexpr Index max_file_bytes = Index{1} << 30;

bool has(const CifarFiles& files, const std::string& name) {
  return std::ranges::count(files.names, name) > 0;
}

std::vector<std::string> batches_of(const CifarFiles& files, bool training) {
  // CIFAR-100 calls its files "train" and "test", which is too common to go by without a second
  // sign.
  const bool hundred_python = has(files, "meta");
  const bool hundred_binary =
      has(files, "fine_label_names.txt") || (has(files, "train.bin") && has(files, "test.bin"));
  const std::string stem = training ? "train" : "test";
  if (hundred_binary && has(files, stem + ".bin")) return {stem + ".bin"};
  if (hundred_python && has(files, stem)) return {stem};
  for (const std::string ending : {".bin", ""}) {
    std::vector<std::string> found;
    for (int batch = 1; batch <= (training ? 5 : 1); ++batch) {
      const std::string name = training ? fmt::format("data_batch_{}", batch) : "test_batch";
      if (has(files, name + ending)) found.push_back(name + ending);
    }
    if (!found.empty()) return found;
  }
  return {};
}

struct Batches {
  /// Each image is stored as three planes: red, green and blue.
  std::string pixels;
  std::vector<std::int32_t> labels;

  void add_label(Index label, Index classes) {
    labels.push_back(label >= 0 && label < classes ? static_cast<std::int32_t>(label) : no_label);
  }

  void add_binary(std::string_view file, Index classes) {
    const Index label_bytes = classes == 10 ? 1 : 2;
    if (file.empty() || std::ssize(file) % (label_bytes + image_bytes) != 0) {
      fail_data("the file is cut short");
    }
    for (; !file.empty(); file.remove_prefix(label_bytes + image_bytes)) {
      add_label(as_byte_view(file)[label_bytes - 1], classes);
      pixels += file.substr(label_bytes, image_bytes);
    }
  }

  void add_pickled(std::string_view file, Index classes) {
    const Pickle pickle(file);
    pickle.require_plain_dictionary();
    const Pickle::Value* data = pickle.find("data");
    const Pickle::Value* numbers = pickle.find(classes == 10 ? "labels" : "fine_labels");
    if (data == nullptr || numbers == nullptr) fail_data("the pickle lacks its data or its labels");
    const Pickle::Array array = Pickle::as_array(*data);
    const std::vector<Index> found = Pickle::as_integers(*numbers);
    const Index count = std::ssize(found);
    if (count == 0 || array.type != "u1" || array.shape != std::vector{count, image_bytes} ||
        std::ssize(array.bytes) != count * image_bytes) {
      fail_data("the pickle does not hold a row of {} bytes for each label", image_bytes);
    }
    for (const Index label : found) add_label(label, classes);
    pixels += array.bytes;
  }
};

/// Hands a file's bytes to `parse`, and names the file in its data error.
template <class Parse>
void parse_file(const CifarFiles& files, const std::string& name, const Parse& parse) {
  const Bytes bytes = files.read(name);
  if (const auto error = data_error_from([&] { parse(as_text(bytes)); })) {
    fail_data(in_file(files.origin + "/" + name), "{}.", *error,
              Remedy("Copy or download it again."));
  }
}

std::vector<std::string> class_names(const CifarFiles& files, Index classes) {
  std::vector<std::string> names;
  const std::string listed = classes == 10 ? "batches.meta.txt" : "fine_label_names.txt";
  const std::string pickled = classes == 10 ? "batches.meta" : "meta";
  if (has(files, listed)) {
    parse_file(files, listed, [&](std::string_view text) { names = lines_with_text(text); });
  } else if (has(files, pickled)) {
    parse_file(files, pickled, [&](std::string_view bytes) {
      const Pickle pickle(bytes);
      pickle.require_plain_dictionary();
      const auto* list = pickle.find(classes == 10 ? "label_names" : "fine_label_names");
      for (Index i = 0; list != nullptr && i < std::min(std::ssize(list->items), classes); ++i) {
        names.push_back(Pickle::as_string(*list->items[i]));
      }
    });
  }
  names.resize(classes);
  return names;
}

Image interleaved(std::string_view planes) {
  Image image = blank_image(cifar_side, cifar_side, 3);
  for (Index c = 0; c < 3; ++c) {
    for (Index i = 0; i < cifar_side * cifar_side; ++i)
      image.pixels[3 * i + c] = planes[c * cifar_side * cifar_side + i];
  }
  return image;
}

CifarFiles files_of_archive(const fs::path& archive) {
  const auto file = std::make_shared<const InputFile>(unpacked(archive));
  std::map<std::string, TarMember> members;
  CifarFiles files{archive.string(), {}, {}};
  walk_tar(
      *file,
      [&](const TarMember& member) {
        files.names.push_back(fs::path(member.name).filename().string());
        members[files.names.back()] = member;
      },
      [&](Index offset) {
        fail_data(in_file(files.origin), "is damaged at byte {}.", offset,
                  Remedy("Download it again."));
      });
  files.read = [file, members](const std::string& name) {
    return file->read(members.at(name).offset, std::min(members.at(name).size, max_file_bytes));
  };
  return files;
}

std::optional<CifarFiles> if_cifar(CifarFiles files) {
  if (has_cifar_split(files, true) || has_cifar_split(files, false)) return files;
  return std::nullopt;
}

}  // namespace

std::optional<CifarFiles> cifar_in_folder(const fs::path& folder, std::vector<std::string> names) {
  return if_cifar({folder.string(), std::move(names), [folder](const std::string& name) {
                     return read_file(folder / name, max_file_bytes, ErrorKind::data);
                   }});
}

std::optional<CifarFiles> cifar_in_archive(const fs::path& file) {
  const std::string name = file.filename().string();
  const bool published = name.starts_with("cifar-10") && kind_of_file(name) == FileKind::tar &&
                         (name.find("-python") < name.size() || name.find("-binary") < name.size());
  return published ? if_cifar(files_of_archive(file)) : std::nullopt;
}

bool has_cifar_split(const CifarFiles& files, bool training) {
  return !batches_of(files, training).empty();
}

ImageSet read_cifar(const CifarFiles& files, bool training) {
  const std::vector<std::string> names = batches_of(files, training);
  const Index classes = names.front().find("_batch") != std::string::npos ? 10 : 100;
  const auto batches = std::make_shared<Batches>();
  std::map<Index, std::string> file_from;
  for (const std::string& name : names) {
    file_from[std::ssize(batches->labels)] = files.origin + "/" + name;
    parse_file(files, name, [&](std::string_view bytes) {
      name.ends_with(".bin") ? batches->add_binary(bytes, classes)
                             : batches->add_pickled(bytes, classes);
    });
  }
  ImageSet set{files.origin, fmt::format("CIFAR-{}", classes), std::move(batches->labels)};
  set.read = [batches](Index i) {
    return interleaved(std::string_view(batches->pixels).substr(i * image_bytes, image_bytes));
  };
  set.name = [file_from](Index i) {
    const auto file = std::prev(file_from.upper_bound(i));
    return fmt::format("{}, record {}", file->second, i - file->first);
  };
  number_classes(set, Numbering::Basis::format, class_names(files, classes));
  return set;
}

}  // namespace residua
