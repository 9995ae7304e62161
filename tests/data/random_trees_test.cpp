// Random downloads, made of the parts that real ones have. Each must be read rightly or refused.
#include <random>

#include "data/classes.h"
#include "data/formats/file_kinds.h"
#include "data/open.h"
#include "support/helpers.h"

namespace residua::testing {
namespace {

using Files = std::map<std::string, std::string>;

class RandomDownload {
 public:
  explicit RandomDownload(unsigned seed) : random_(seed) {
    wrapper_ = pick({"", "", "plants/", "archive/Plant Set v2/", "data/"});
    const std::string style = pick({"{}", "{}", "{}_images", "seg_{}", "{}_set"});
    const Index splits = 1 + below(3);
    const Index form = below(5);
    const Index classes = 2 + below(3);
    const std::string extension = pick({".jpg", ".JPEG", ".png"});
    const bool has_extensions = below(2) == 0;
    const bool ids_recur = form == 1 && below(2) == 0;
    const std::string header = pick({"image_id,label", "file,class", "id,breed"});
    const std::string test_name = pick({"test", "val"});
    for (Index split = 0; split < splits; ++split) {
      const std::string name = split == 0    ? "train"
                               : split == 2  ? "test"
                               : splits == 3 ? "val"
                                             : test_name;
      const std::string folder = fmt::format(fmt::runtime(style), name) + "/";
      if (ids_recur) next_id_ = 100;
      for (Index i = 0, count = classes * (2 + below(2)); i < count; ++i) {
        const std::string label = std::array{
            "fern", "moss", "reed", "tall grass"}[i < 2 * classes ? i / 2 : below(classes)];
        const std::string id = std::to_string(next_id_++);
        const std::string cell = has_extensions ? id + extension : id;
        std::string path;
        if (form == 0) {
          path = (splits > 1 ? folder : "") + label + "/" + id;
        } else if (form == 1) {
          path = folder + id;
          add_row(name + ".csv", header, fmt::format("{},{}", cell, label));
        } else if (form == 2) {
          path = folder + id;
          add_row(folder + "metadata.csv", header, fmt::format("{},{}", cell, label));
        } else if (form == 3) {
          path = fmt::format("images_part_{}/{}", 1 + below(2), id);
          add_row("labels.csv", header + ",split", fmt::format("{},{},{}", cell, label, name));
        } else {
          path = fmt::format("images/{}/{}", label, id);
          add_row(fmt::format("meta/{}.txt", name), "", fmt::format("{}/{}", label, cell));
        }
        truth[files[wrapper_ + path + extension] = fmt::format("image {}", files.size())] = {split,
                                                                                             label};
      }
    }
    if (splits == 2 && test_name == "val" && form != 3 && below(2) == 0)
      files[wrapper_ + "test/900.jpg"] = "stray";
    add_strays();
  }

  Files files;
  /// This gives the split and the label of each image's bytes.
  std::map<std::string, std::pair<Index, std::string>> truth;

 private:
  Index below(Index count) { return static_cast<Index>(random_() % count); }
  std::string pick(std::initializer_list<const char*> choices) {
    return choices.begin()[below(std::ssize(choices))];
  }

  void add_row(const std::string& table, const std::string& header, const std::string& row) {
    files.try_emplace(wrapper_ + table, header.empty() ? "" : header + "\n").first->second +=
        row + "\n";
  }

  void add_strays() {
    for (Index count = below(5); count > 0; --count) {
      const std::string name =
          pick({"README.md", "cover.png", "docs/plot.png", "logs/run.txt", "__MACOSX/._1.jpg",
                ".thumbs/100.jpg", "runs/first/preview.png", "sample_submission.csv", "history.csv",
                "scan.dcm", "code.zip"});
      std::string contents = "stray";
      if (name == "sample_submission.csv") contents = "image_id,label\n100,moss\n101,moss\n";
      if (name == "history.csv") contents = "epoch,loss\n100,0.5\n101,0.25\n";
      if (name == "code.zip") contents = zip_of({{"main.py", ""}});
      files[(below(2) == 0 ? wrapper_ : "") + name] = contents;
    }
  }

  std::mt19937 random_;
  std::string wrapper_;
  Index next_id_ = 100;
};

void expect_rightly_read(const RandomDownload& download, Splits splits) {
  auto unread = download.truth;
  Index counted = 0;
  Index split = 0;
  for (const ImageSet* set : splits.sets()) {
    for (Index i = 0; i < set->size(); ++i) {
      const auto entry = unread.find(std::string(as_text(std::get<Bytes>(set->read(i)))));
      ASSERT_NE(entry, unread.end()) << set->name(i);
      EXPECT_EQ(entry->second, std::pair(split, set->classes[set->labels[i]])) << set->name(i);
      unread.erase(entry);
    }
    counted += set->size();
    ++split;
  }
  EXPECT_EQ(unread.size(), 0U);
  for (const LeftOut& entry : splits.left_out) counted += entry.count;
  EXPECT_EQ(counted, std::ranges::count_if(download.files, [](const auto& file) {
              return looks_like_image(file.first) || file.first.ends_with(".dcm");
            }));
}

TEST(RandomTrees, AreReadRightlyOrRefusedAndEveryImageIsAccountedFor) {
  constexpr unsigned trees = 400;
  unsigned refused = 0;
  for (unsigned seed = 0; seed < trees; ++seed) {
    const RandomDownload download(seed);
    std::string listing;
    for (const auto& [path, contents] : download.files) listing += path + " ";
    SCOPED_TRACE(fmt::format("seed {}: {}", seed, listing));
    const ScratchFolder scratch;
    const bool zipped = seed % 4 == 0;
    if (zipped) scratch.write("set.zip", zip_of({download.files.begin(), download.files.end()}));
    for (const auto& [path, contents] : zipped ? Files() : download.files)
      scratch.write(path, contents);
    Splits splits;
    const auto error = data_error_from([&] {
      splits = open_splits(scratch.path() / (zipped ? "set.zip" : ""), {.with_test = true});
    });
    refused += error ? 1 : 0;
    if (!error) expect_rightly_read(download, std::move(splits));
  }
  EXPECT_LT(refused, trees / 10);
}

}  // namespace
}  // namespace residua::testing
