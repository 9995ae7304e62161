#include "data/formats/file_kinds.h"

#include <algorithm>
#include <array>

#include "base/text.h"
#include "data/formats/idx.h"
#include "data/formats/records.h"

namespace residua {
namespace {

struct Ending {
  std::string_view text;
  FileKind kind;
  std::string_view foreign_format = {};
};

constexpr auto endings = [] {
  using enum FileKind;
  return std::to_array<Ending>({{".jpg", image},
                                {".jpeg", image},
                                {".png", image},
                                {".xml", other},
                                {".jpe", image},
                                {".jfif", image},
                                {".webp", image},
                                {".bmp", image},
                                {".gif", image},
                                {".tif", image},
                                {".tiff", image},
                                {".ppm", image},
                                {".pgm", image},
                                {".pbm", image},
                                {".pnm", image},
                                {".heic", image},
                                {".avif", image},
                                {".jp2", image},
                                {".jxl", image},
                                {".txt", table},
                                {".csv", table},
                                {".tsv", table},
                                {".lst", table},
                                {".jsonl", table},
                                {".ndjson", table},
                                {".npy", npy},
                                {".npz", npz},
                                {".zip", zip},
                                {".tar", tar},
                                {".tgz", tar},
                                {".tar.gz", tar},
                                {".tar.xz", tar},
                                {".tar.zst", tar},
                                {".tar.bz2", tar},
                                {".dcm", foreign_image, "DICOM"},
                                {".dicom", foreign_image, "DICOM"},
                                {".nii", foreign_image, "NIfTI"},
                                {".nii.gz", foreign_image, "NIfTI"},
                                {".mha", foreign_image, "MetaImage"},
                                {".nrrd", foreign_image, "NRRD"},
                                {".fits", foreign_image, "FITS"},
                                {".fit", foreign_image, "FITS"},
                                {".svs", foreign_image, "SVS"},
                                {".czi", foreign_image, "CZI"},
                                {".nd2", foreign_image, "ND2"},
                                {".mrc", foreign_image, "MRC"},
                                {".heif", foreign_image, "HEIF"},
                                {".exr", foreign_image, "OpenEXR"},
                                {".tga", foreign_image, "TGA"},
                                {".psd", foreign_image, "Photoshop"},
                                {".svg", foreign_image, "SVG"},
                                {".dng", foreign_image, "camera raw"},
                                {".cr2", foreign_image, "camera raw"},
                                {".nef", foreign_image, "camera raw"},
                                {".arw", foreign_image, "camera raw"},
                                {".parquet", foreign_container, "Parquet"},
                                {".arrow", foreign_container, "Arrow"},
                                {".h5", foreign_container, "HDF5"},
                                {".hdf5", foreign_container, "HDF5"},
                                {".mat", foreign_container, "MATLAB"},
                                {".mdb", foreign_container, "LMDB"},
                                {".rec", foreign_container, "RecordIO"},
                                {".7z", foreign_container, "7z"},
                                {".rar", foreign_container, "RAR"},
                                {".xlsx", foreign_container, "Excel"},
                                {".xls", foreign_container, "Excel"}});
}();

/// This runs for each of millions of files, so it allocates nothing.
const Ending* ending_of(std::string_view name) {
  const auto* found = std::ranges::find_if(endings, [&](const Ending& ending) {
    return name.size() >= ending.text.size() &&
           std::ranges::equal(name.substr(name.size() - ending.text.size()), ending.text, {},
                              [](char c) { return c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c; });
  });
  return found == endings.end() ? nullptr : found;
}

}  // namespace

FileKind kind_of_file(std::string_view name) {
  if (const Ending* ending = ending_of(name)) return ending->kind;
  if (lowercase(name).find("ubyte") != std::string::npos)
    return is_idx_images_file(name) ? FileKind::idx_images : FileKind::other;
  return is_record_file(name) ? FileKind::records : FileKind::other;
}

std::string_view foreign_format_of(std::string_view name) {
  const Ending* ending = ending_of(name);
  return ending != nullptr ? ending->foreign_format : "";
}

std::string_view without_archive_ending(std::string_view name) {
  const Ending* ending = ending_of(name);
  if (ending != nullptr && (ending->kind == FileKind::zip || ending->kind == FileKind::tar))
    name.remove_suffix(ending->text.size());
  return name;
}

bool is_clutter(std::string_view name) {
  return name.starts_with('.') || name == "__MACOSX" || name == "@eaDir" || name == "lost+found" ||
         name == "Thumbs.db";
}

}  // namespace residua
