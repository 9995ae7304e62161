#pragma once

#include <string>
#include <vector>

#include "data/image/encode.h"

// Small files in each format.
namespace residua::testing {

[[nodiscard]] Image noise_image(Index height, Index width, Index channels, std::uint64_t seed = 0);
/// Changes slowly, so that it survives JPEG and scaling.
[[nodiscard]] Image smooth_image(Index height, Index width);

[[nodiscard]] std::string with_orientation(std::string jpeg, int number);
[[nodiscard]] std::string bitmap(std::int32_t width, std::int32_t height, std::uint16_t bits,
                                 std::uint32_t compression, const std::string& palette,
                                 const std::string& pixels);

struct TiffSample {
  std::string samples;
  int height = 1;
  int width = 1;
  int channels = 1;
  int bits = 8;
  /// 1 for unsigned, 2 for signed and 3 for floats.
  int format = 1;
  int pages = 1;
};

[[nodiscard]] std::string encode_tiff(TiffSample sample);

[[nodiscard]] std::string encode_idx(const std::vector<std::uint32_t>& dimensions,
                                     std::string_view values);
[[nodiscard]] std::string gzip(std::string_view plain);
[[nodiscard]] std::string record(std::string_view image, Index label, std::string_view name = "");
[[nodiscard]] std::string tar_member(const std::string& name, const std::string& contents,
                                     char type = '0');
/// Stores the members, or deflates them.
[[nodiscard]] std::string zip_of(const std::vector<std::pair<std::string, std::string>>& members,
                                 bool deflates = false);
/// `shape` is as Python writes it, such as "(2, 3)".
[[nodiscard]] std::string npy_of(std::string_view type, std::string_view shape,
                                 std::string_view elements);
/// Two pixels, black and white.
[[nodiscard]] std::string sample_gif();
/// As torch.save writes {"state_dict": {"w": tensor}}, a 2x2 view with these strides of 1, 2, 3
/// and 4.
[[nodiscard]] std::string pytorch_pickle(char row_stride, char column_stride);
[[nodiscard]] std::string pytorch_zip(const std::string& pickle);
/// The form of PyTorch before version 1.6.
[[nodiscard]] std::string pytorch_plain(const std::string& pickle);
/// Sets the checksum of 512 bytes.
void seal_tar_header(char* header);
/// As Python 2 wrote CIFAR-10. Each image's planes are 10, 20 and 30.
[[nodiscard]] std::string cifar_pickle(const std::vector<int>& labels);
[[nodiscard]] std::string sample_weights_file();

/// Changes one byte, or cuts the end off, as `seed` decides.
[[nodiscard]] std::string damaged(std::string bytes, std::uint64_t seed);

}  // namespace residua::testing
