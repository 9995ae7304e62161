#include "support/samples.h"

#include <sys/mman.h>
#include <tiffio.h>
#define ZLIB_CONST
#include <zlib.h>

#include <fmt/format.h>

#include <cmath>
#include <numeric>

#include "base/binary.h"
#include "base/random.h"
#include "data/formats/tfrecord.h"
#include "weights/model_card.h"

namespace residua::testing {
namespace {

using namespace std::string_literals;

template <class Write>
std::string written_by(const Write& write) {
  const Descriptor file(memfd_create("sample", 0));
  const std::string path = fmt::format("/proc/self/fd/{}", file.id());
  write(path);
  return std::string(as_text(read_file(path, Index{1} << 30, ErrorKind::failure)));
}

}  // namespace

Image noise_image(Index height, Index width, Index channels, std::uint64_t seed) {
  Image image = blank_image(height, width, channels);
  Random random(seed, Purpose::checking);
  for (std::uint8_t& value : image.pixels) value = static_cast<std::uint8_t>(random.bits());
  return image;
}

Image smooth_image(Index height, Index width) {
  Image image = blank_image(height, width, 3);
  for (Index y = 0; y < height; ++y) {
    for (Index x = 0; x < width; ++x) {
      std::uint8_t* pixel = image.canvas().at(y, x);
      pixel[0] = static_cast<std::uint8_t>(255 * y / height);
      pixel[1] = static_cast<std::uint8_t>(255 * x / width);
      pixel[2] = static_cast<std::uint8_t>(255 * x * y / (width * height));
    }
  }
  return image;
}

std::string with_orientation(std::string jpeg, int number) {
  return jpeg.insert(2,
                     "\xff\xe1\0\x22"
                     "Exif\0\0MM\0*\0\0\0\x08\0\x01\x01\x12\0\x03\0\0\0\x01\0"s +
                         static_cast<char>(number) + std::string(6, '\0'));
}

std::string bitmap(std::int32_t width, std::int32_t height, std::uint16_t bits,
                   std::uint32_t compression, const std::string& palette,
                   const std::string& pixels) {
  const auto word = [](std::size_t value) { return bytes_of(static_cast<std::uint32_t>(value)); };
  return "BM" + word(0) + word(0) + word(54 + palette.size()) + word(40) + bytes_of(width) +
         bytes_of(height) + "\1\0"s + bytes_of(bits) + word(compression) + std::string(12, '\0') +
         word(palette.size() / 4) + word(0) + palette + pixels;
}

std::string encode_tiff(TiffSample sample) {
  return written_by([&](const std::string& path) {
    TIFF* file = TIFFOpen(path.c_str(), "w");
    for (int page = 0; page < sample.pages; ++page) {
      for (const auto& [tag, value] :
           {std::pair{TIFFTAG_IMAGELENGTH, sample.height},
            {TIFFTAG_IMAGEWIDTH, sample.width},
            {TIFFTAG_SAMPLESPERPIXEL, sample.channels},
            {TIFFTAG_BITSPERSAMPLE, sample.bits},
            {TIFFTAG_SAMPLEFORMAT, sample.format},
            {TIFFTAG_PLANARCONFIG, PLANARCONFIG_CONTIG},
            {TIFFTAG_PHOTOMETRIC,
             sample.channels == 3 ? PHOTOMETRIC_RGB : PHOTOMETRIC_MINISBLACK}}) {
        TIFFSetField(file, tag, value);
      }
      TIFFWriteEncodedStrip(file, 0, sample.samples.data(), std::ssize(sample.samples));
      TIFFWriteDirectory(file);
    }
    TIFFClose(file);
  });
}

std::string encode_idx(const std::vector<std::uint32_t>& dimensions, std::string_view values) {
  std::string encoded{0, 0, 8, static_cast<char>(dimensions.size())};
  for (const std::uint32_t size : dimensions) {
    for (const unsigned shift : {24U, 16U, 8U, 0U}) encoded += static_cast<char>(size >> shift);
  }
  return encoded.append(values);
}

std::string gzip(std::string_view plain) {
  z_stream stream{};
  deflateInit2(&stream, Z_DEFAULT_COMPRESSION, Z_DEFLATED, MAX_WBITS + 16, 8, Z_DEFAULT_STRATEGY);
  Bytes packed(deflateBound(&stream, plain.size()));
  stream.next_in = as_byte_view(plain).data();
  stream.avail_in = static_cast<uInt>(plain.size());
  stream.next_out = packed.data();
  stream.avail_out = static_cast<uInt>(packed.size());
  deflate(&stream, Z_FINISH);
  packed.resize(stream.total_out);
  deflateEnd(&stream);
  return std::string(as_text(packed));
}

std::string record(std::string_view image, Index label, std::string_view name) {
  return tfrecord::framed(encode_example({image, label, name}, "PNG", "image.png"));
}

std::string tar_member(const std::string& name, const std::string& contents, char type) {
  std::string member(512, '\0');
  member.replace(0, name.size(), name);
  member.replace(124, 11, fmt::format("{:011o}", contents.size()));
  member[156] = type;
  seal_tar_header(member.data());
  member += contents;
  member.resize(round_up(std::ssize(member), 512));
  return member;
}

void seal_tar_header(char* header) {
  std::fill_n(header + 148, 8, ' ');
  const ByteView bytes = as_byte_view({header, 512});
  fmt::format("{:06o}", std::accumulate(bytes.begin(), bytes.end(), 0)).copy(header + 148, 6);
}

std::string zip_of(const std::vector<std::pair<std::string, std::string>>& members, bool deflates) {
  const auto u16 = [](std::size_t number) { return bytes_of(static_cast<std::uint16_t>(number)); };
  const auto u32 = [](std::size_t number) { return bytes_of(static_cast<std::uint32_t>(number)); };
  std::string body;
  std::string directory;
  for (const auto& [name, contents] : members) {
    // Gzip puts ten bytes before the deflated stream, and the CRC and the length after it.
    const std::string zipped = gzip(contents);
    const std::string stored = deflates ? zipped.substr(10, zipped.size() - 18) : contents;
    const std::string fields = u16(20) + u16(0) + u16(deflates ? 8 : 0) + u32(0) +
                               zipped.substr(zipped.size() - 8, 4) + u32(stored.size()) +
                               u32(contents.size()) + u16(name.size()) + u16(0);
    directory += fmt::format("PK\x01\x02{}{}{}{}{}", u16(20), fields, std::string(10, '\0'),
                             u32(body.size()), name);
    body += fmt::format("PK\x03\x04{}{}{}", fields, name, stored);
  }
  return body + directory + "PK\x05\x06" + u32(0) + u16(members.size()) + u16(members.size()) +
         u32(directory.size()) + u32(body.size()) + u16(0);
}

std::string npy_of(std::string_view type, std::string_view shape, std::string_view elements) {
  const std::string header =
      fmt::format("{{'descr': '{}', 'fortran_order': False, 'shape': {}, }}\n", type, shape);
  return "\x93NUMPY\x01\0"s + bytes_of(static_cast<std::uint16_t>(header.size())) + header +
         std::string(elements);
}

std::string sample_gif() {
  return "GIF89a\x02\0\x01\0\x80\0\0\0\0\0\xff\xff\xff,\0\0\0\0\x02\0\x01\0\0\x02\x02\x44\x0a\0;"s;
}

std::string pytorch_pickle(char row_stride, char column_stride) {
  return "\x80\x02}U\x04hookcos\nsystem\nU\x09touch "
         "ran\x85RsU\x0astate_dictccollections\nOrderedDict\n)RU\x01w"
         "ctorch._utils\n_rebuild_tensor_v2\n((U\x07storagectorch\nFloatStorage\nU\x01"
         "0U\x03"
         "cpuK\x04tQK\0K\x02K\x02\x86K"s +
         row_stride + 'K' + column_stride + "\x86\x89}tRss.";
}

std::string pytorch_zip(const std::string& pickle) {
  return zip_of(
      {{"model/data.pkl", pickle}, {"model/data/0", bytes_of(std::array<float, 4>{1, 2, 3, 4})}});
}

std::string pytorch_plain(const std::string& pickle) {
  return "\x80\x02\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19.\x80\x02M\xe9\x03.\x80\x02}." +
         pickle +
         "\x80\x02]U\x01"
         "0a." +
         bytes_of(Index{4}) + bytes_of(std::array<float, 4>{1, 2, 3, 4});
}

std::string cifar_pickle(const std::vector<int>& labels) {
  std::string pixels;
  std::string numbers;
  for (const int label : labels) {
    for (const int level : {10, 20, 30}) pixels.append(1024, static_cast<char>(level));
    numbers += "K"s + static_cast<char>(label);
  }
  return "\x80\x02}q\x01(U\x04"
         "datacnumpy.core.multiarray\n_reconstruct\ncnumpy\nndarray\n"
         "K\0\x85U\x01"
         "b\x87R(K\x01K"s +
         static_cast<char>(labels.size()) +
         "M\0\x0c\x86"
         "cnumpy\ndtype\nU\x02u1K\0K\x01\x87R\x89T"s +
         bytes_of(static_cast<std::uint32_t>(pixels.size())) + pixels + "tbU\x06labels](" +
         numbers + "eu.";
}

std::string sample_weights_file() {
  std::string metadata;
  for (const auto& [key, value] : card_as_metadata({"resnet20", {"a", "b"}, {}})) {
    metadata += fmt::format(R"({}"{}":")", metadata.empty() ? "" : ",", key);
    for (const char letter : value) metadata += letter == '"' ? R"(\")" : std::string(1, letter);
    metadata += '"';
  }
  const std::string header =
      R"({"w":{"dtype":"F16","shape":[1,2],"data_offsets":[0,4]},"__metadata__":{)" + metadata +
      "}}";
  return bytes_of(std::uint64_t{header.size()}) + header + "abcd";
}

std::string damaged(std::string bytes, std::uint64_t seed) {
  Random random(seed, Purpose::checking);
  // Half the time near the start, where the headers are.
  const Index at = random.below(std::min<Index>(std::ssize(bytes), random.coin() ? 200 : 1 << 30));
  if (random.below(4) == 0) return bytes.substr(0, at);
  bytes[at] = static_cast<char>(random.bits());
  return bytes;
}

}  // namespace residua::testing
