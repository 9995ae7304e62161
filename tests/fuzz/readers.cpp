#include "fuzz/readers.h"

#include <sys/mman.h>

#include "base/error.h"
#include "base/text.h"
#include "config/config_file.h"
#include "data/class_matching.h"
#include "data/classes.h"
#include "data/formats/arrays.h"
#include "data/formats/cifar.h"
#include "data/formats/idx.h"
#include "data/formats/records.h"
#include "data/formats/tfds.h"
#include "data/formats/tfrecord.h"
#include "data/formats/webdataset.h"
#include "data/image/orientation.h"
#include "data/label_checks.h"
#include "data/layout/table_choice.h"
#include "data/render.h"
#include "support/samples.h"
#include "train/checkpoint.h"
#include "weights/model_card.h"
#include "weights/pytorch_file.h"
#include "weights/tensor_names.h"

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

void read_bands(const std::string& bytes) {
  const Image image = decode_image(as_byte_view(bytes), {.bands = {5, 1}, .type = DType::f32});
  for (const float level : image.samples<float>())
    require(level >= 0 && level <= 255, "a level lies between black and white");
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
  read_every_image(read_webdataset({file.path}, {}, {}));
}

SharedTree tree_of_zip(const MemoryFile& file) {
  return std::make_shared<const FileTree>("set", list_archive(file.path, ""));
}

void read_zip_file(const std::string& bytes) {
  const MemoryFile file(bytes);
  const SharedTree tree = tree_of_zip(file);
  for (Index i = 0; i < std::min<Index>(tree->file_count(), 100); ++i)
    std::ignore = tree->read(i, Index{1} << 26);
  if (tree->file_count() == 0) fail_data("it is empty");
}

void read_table(const std::string& bytes) {
  const MemoryFile file(zip_of({{"a/1.jpg", ""},
                                {"b/002.png", ""},
                                {bytes.starts_with('{') ? "list.jsonl" : "list.csv", bytes}}));
  const SharedTree tree = tree_of_zip(file);
  ImageFinder finder(tree, {}, [&] { return SharedTree(tree); });
  const auto read_for = [&](Task task) {
    const LabelTable table =
        read_label_table(outline_table(table_in(tree, 0), finder, {}, {}, {task}), finder);
    require(table.rows.set.size() == std::ssize(table.lines), "each row has its line");
    if (table.fault) raise_problem(*table.fault);
  };
  for (const Task task : {Task::multilabel, Task::regression})
    std::ignore = data_error_from([&] { read_for(task); });
  read_for(Task::classify);
}

/// Each line is a path, and after a colon the file's lines with bars between them.
void read_tree(const std::string& bytes) {
  std::vector<std::pair<std::string, std::string>> members;
  for (std::string line : lines_with_text(bytes.substr(0, 4000))) {
    std::ranges::replace(line, '|', '\n');
    const std::size_t colon = std::min(line.find(':'), line.size() - 1);
    members.emplace_back(line.substr(0, line.find(':')), line.substr(colon + 1));
  }
  const MemoryFile file(zip_of(members));
  const SharedTree tree = tree_of_zip(file);
  const LayoutOptions options;
  const FolderReading folders = read_class_folders(tree, options);
  const Reading reading =
      weigh_tables(*tree, find_tables(tree, folders, options), folders, options);
  if (reading.doubt) raise_problem(*reading.doubt);
  if (!reading.is_convincing()) fail_data("there are no classes");
  for (const auto& [kind, images] : reading.splits) {
    ImageSet set = images.set;
    warn_of_odd_classes(set, {});
    adopt_classes(set, set.unlabelled ? set.classes : reading.leading_set()->classes, {});
  }
}

void read_array_file(const std::string& bytes) {
  std::ignore = data_error_from([&] { read_image(bytes); });
  const MemoryFile file(bytes);
  const MemoryFile images(npy_of("|u1", "(2, 1, 1)", "ab"));
  std::ignore = data_error_from(
      [&] { read_every_image(read_arrays({images.path}, StoredArray{file.path})); });
  std::ignore = read_arrays({file.path}, {}).load(0);
}

/// A bare pickle is put into an archive, or no change to it would get past the checksum.
void read_pytorch(const std::string& bytes) {
  const MemoryFile file(bytes.starts_with("\x80\x02}") ? pytorch_zip(bytes) : bytes);
  SafetensorsFile weights = read_pytorch_file(file.path, {});
  adopt_our_names(weights, {});
  for (const auto& entry : weights.entries()) std::ignore = weights.values(entry.first);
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
  const std::vector<std::pair<std::string, std::string>> members{{"a/1.jpg", "one"},
                                                                 {"b/2.jpg", std::string(99, '2')}};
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
        "my cat.jpg 1\ndog.jpg 2\n", "id,a,b,is_valid\n1,0,1,True\n002,1,0,False\n",
        R"({"file":"1.jpg","label":["a",2]})",
        "\xff\xfe"
        "a\0.\0j\0p\0g\0,\0001\0"s},
       read_table},
      {"zip", {zip_of(members), zip_of(members, /*deflates=*/true)}, read_zip_file},
      {"tree",
       {"w/train/a/1.jpg\nw/train/b/2.jpg\nw/val/images/3.jpg\nw/val/labels.csv:id,label|3,a\n",
        "train_images/1.png\ntrain_images/2.png\ntest_images/"
        "1.png\ntrain.csv:id,x,y|1,0,1|2,1,0\n.a.jpg\n",
        "images/a/1.jpg\nimages/b/1.jpg\nimages/b/2.jpg\nm/train.txt:a/1|b/1\nm/test.txt:b/2\n"},
       read_tree},
      {"npy",
       {npy_of("|u1", "(2, 3, 4, 3)", std::string(72, 'p')),
        npy_of("<f4", "(2, 1, 2)", std::string(16, '?'))},
       read_array_file},
      {"gif", {sample_gif()}, read_image},
      {"pnm",
       {"P6 2 1 255\nabcdef", "P2\n# grey\n2 1\n999\n0 999\n", "P4 9 1\n\xf0\x80",
        "P5 1 1 65535 ab"},
       read_image},
      {"pytorch",
       {pytorch_pickle(2, 1), pytorch_zip(pytorch_pickle(1, 2)),
        pytorch_plain(pytorch_pickle(2, 1))},
       read_pytorch},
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
      {"bands",
       {encode_tiff({.samples = std::string(60, 'f'),
                     .height = 3,
                     .width = 5,
                     .bits = 32,
                     .format = 3,
                     .pages = 5}),
        npy_of("<f4", "(6, 1, 8)", std::string(192, 'f'))},
       read_bands},
      {"photos",
       {with_orientation(encode_jpeg(colour, 50), 6), encode_jpeg(grey, 90), encode_png(grey)},
       render_image},
      {"weights", {sample_weights_file()}, read_weights},
      {"hub",
       {R"({"architecture":"resnet18","num_classes":2,"label_names":["a","b"],"pretrained_cfg":{"input_size":[3,9,9],"crop_pct":0.9,"mean":[0,0,0],"std":[1]}})",
        R"({"model_type":"resnet","depths":[3,4,6,3],"id2label":{"0":"a"},"size":{"shortest_edge":8},"resample":3,"image_mean":[0.5],"image_std":[1,1,1]})"},
       [](const std::string& bytes) {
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
            {.step = 3,
             .best_top1 = 0.5,
             .skipped = {7},
             .last_epoch = {.validation = Scores{.metrics = {{Metric::top1, 0.5}}}}},
            {{"layer", "plan"}}})},
       [](const std::string& bytes) { std::ignore = notes_from_text(bytes); }}};
}

}  // namespace residua::testing
