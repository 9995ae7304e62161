#include "fuzz/readers.h"

#include <sys/mman.h>

#include "base/error.h"
#include "config/config_file.h"
#include "data/classes.h"
#include "data/formats/cifar.h"
#include "data/formats/idx.h"
#include "data/formats/label_list.h"
#include "data/formats/records.h"
#include "data/formats/tfds.h"
#include "data/formats/tfrecord.h"
#include "data/formats/webdataset.h"
#include "data/image/orientation.h"
#include "data/render.h"
#include "support/samples.h"
#include "train/checkpoint.h"
#include "weights/model_card.h"

namespace residua::testing {
namespace {

using namespace std::string_literals;

struct MemoryFile {
  explicit MemoryFile(const std::string& bytes) { require(file.write_all(bytes), "it is written"); }

  Descriptor file{memfd_create("input", 0)};
  std::string path = fmt::format("/proc/self/fd/{}", file.id());
};

void read_every_image(ImageSet set) {
  Splits splits{std::move(set), {}};
  settle_first_label(splits, {});
  const ImageSet& images = splits.train.value();
  std::optional<std::string> first_error;
  for (Index i = 0; i < std::min<Index>(images.size(), 100); ++i) {
    require(images.labels[i] >= no_label && images.labels[i] < std::ssize(images.classes),
            "a label has a class");
    const auto error = data_error_from([&] { std::ignore = images.read_labelled(i); });
    if (!first_error) first_error = error;
  }
  if (first_error) fail_data("{}", *first_error);
}

void read_image(const std::string& bytes) {
  const Image image = decode_image(as_byte_view(bytes));
  require(std::ssize(image.pixels) == image.height * image.width * image.channels, "it is whole");
}

void render_image(const std::string& bytes) {
  Image result = blank_image(5, 7, 3);
  const Bytes encoded(bytes.begin(), bytes.end());
  Renderer{{5, 7, 3, 1, {}}, Augmentation{.crop = Augment::imagenet}}.render(
      encoded, {bytes.size(), Purpose::checking}, result.canvas());
}

void read_cifar_file(const std::string& bytes) {
  const char* name = bytes.starts_with('\x80') ? "test_batch" : "test_batch.bin";
  read_every_image(read_cifar(
      {"cifar", {name}, [&](const std::string&) { return Bytes(bytes.begin(), bytes.end()); }},
      /*training=*/false));
}

/// Damage to the framing and to what it holds each get their chance.
void read_record_file(const std::string& bytes) {
  std::ignore = tfrecord::parse_index(bytes, 100);
  const MemoryFile file(bytes.starts_with('\n') ? tfrecord::framed(bytes) : bytes);
  read_every_image(read_records({file.path}, {}, {}));
}

void read_tar_file(std::string bytes) {
  // Or no change to a header would get past its checksum.
  if (bytes.ends_with('!')) {
    for (std::size_t at = 0; at + 512 <= bytes.size(); at += 1024) seal_tar_header(&bytes[at]);
  }
  const MemoryFile file(bytes);
  read_every_image(read_webdataset({file.path}, {}));
}

void read_weights(const std::string& bytes) {
  const SafetensorsFile file(Bytes(bytes.begin(), bytes.end()), "weights");
  for (const auto& entry : file.entries()) std::ignore = file.values(entry.first);
  std::ignore = read_card(file);
  std::ignore = data_error_from([&] { std::ignore = check_checkpoint(file); });
}

/// A bad config file is a usage error, where every other reader's bad input is a data error.
void read_config(const std::string& bytes) try {
  std::ignore = read_config_file(MemoryFile(bytes).path, Command::train);
} catch (const Error& error) {
  if (error.kind() != ErrorKind::usage) throw;
  fail_data("{}", error.what());
}

}  // namespace

std::vector<Reader> all_readers() {
  const Image grey = noise_image(3, 5, 1);
  const Image colour = noise_image(18, 20, 3);
  const std::string idx = encode_idx({2, 1, 3}, "abcdef");
  const std::string tar = tar_member("a/1.jpg", "image") + tar_member("a/1.cls", "cat") +
                          tar_member("pax", "14 path=2.png\n", 'x') + tar_member("2", "image") +
                          tar_member("long", "2.cls", 'L') + tar_member("2", "7");
  return {
      {"records",
       {record("image", 1, "cat") + record(std::string(9000, 'x'), 2, "dog"),
        encode_example({"image", 3, "cow"}, "JPEG", "a.jpg")},
       read_record_file},
      {"tar",
       {tar + std::string(1024, '\0'), tar + tar_member("end", std::string(512, '!'))},
       read_tar_file},
      {"cifar", {"\x03" + std::string(3072, 'p'), cifar_pickle({4})}, read_cifar_file},
      {"idx",
       {idx, gzip(idx)},
       [](const std::string& bytes) {
         read_every_image(parse_idx({"images", as_byte_view(bytes)},
                                    {"labels", as_byte_view(encode_idx({2}, "\x04\x01"))}));
       }},
      {"list",
       {"Title\r\npath;label;split;patient\r\n\"a b.jpg\";cat;train;1\r\nc.png;dog;val;2\r\n",
        "my cat.jpg 1\ndog.jpg 2\n",
        "\xff\xfe"
        "a\0.\0j\0p\0g\0,\0001\0"s},
       [](const std::string& bytes) {
         Splits splits = parse_label_list(as_byte_view(bytes), "list.csv", {}, {});
         settle_first_label(splits, {});
         require(splits.train || splits.validation, "there is a split");
       }},
      {"tfds",
       {R"({"fileFormat":"tfrecord","splits":[{"name":"train","shardLengths":["2"]}],)"
        R"("featuresDict":{"features":{"y":{"classLabel":{"numClasses":"3"}},"x":{"image":{}}}}})"},
       [](const std::string& bytes) { std::ignore = parse_tfds_info(bytes, bytes, "tfds"); }},
      {"bmp",
       {bitmap(2, 2, 24, 0, "", std::string(16, 'c')),
        bitmap(3, 2, 4, 0, "abcdefgh", "\x01\x10\0\0\x10\0\0\0"s),
        bitmap(4, 2, 8, 1, "abcdefgh", "\x02\x01\0\0\0\x03\1\0\1\0\0\x01"s)},
       read_image},
      {"tiff",
       {encode_tiff({.samples = std::string(15, 'g'), .height = 3, .width = 5}),
        encode_tiff(
            {.samples = std::string(90, 'c'), .height = 3, .width = 5, .channels = 3, .bits = 16})},
       read_image},
      {"photos",
       {with_orientation(encode_jpeg(colour, 50), 6), encode_jpeg(grey, 90), encode_png(grey)},
       render_image},
      {"weights", {sample_weights_file()}, read_weights},
      {"hub",
       {R"({"architecture":"resnet18","num_classes":2,"label_names":["a","b"],"pretrained_cfg":{"input_size":[3,9,9],"crop_pct":0.9,"mean":[0,0,0],"std":[1]}})",
        R"({"model_type":"resnet","depths":[3,4,6,3],"id2label":{"0":"a"},"size":{"shortest_edge":8},"resample":3,"image_mean":[0.5],"image_std":[1,1,1]})"},
       [](const std::string& bytes) {
         std::ignore = torchvision_name("resnet.encoder.stages." + bytes);
         std::ignore = card_as_metadata(foreign_model("hub", bytes, [&] { return bytes; }));
       }},
      {"config",
       {"# A run\nmodel: resnet18\nmean: [0.5, 0.4, 0.3]\ndata: !!binary 'Y2Fm6Q=='\nlr: &a "
        "0.1\nema: *a\n",
        "---\n{epochs: 3, time-limit: \"1h30m\", ram-cache: 8G, nesterov: yes}\n...\n"},
       read_config},
      {"checkpoint",
       {notes_as_text(
           {{{{"lr", "1"}}, {{"data", "x\xe9"}}, {{"training-split", {7, std::nullopt}}}},
            {.step = 3, .best_top1 = 0.5, .skipped = {7}, .last_epoch = {.validation = Scores{}}},
            {{"layer", "plan"}}})},
       [](const std::string& bytes) { std::ignore = notes_from_text(bytes); }}};
}

}  // namespace residua::testing
