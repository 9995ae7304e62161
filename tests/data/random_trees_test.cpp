// Random downloads, made of the parts that real ones have. Each must be read rightly or refused.
#include <random>

#include "data/classes.h"
#include "data/formats/file_kinds.h"
#include "data/open.h"
#include "support/helpers.h"

namespace residua::testing {
namespace {

using Files = std::map<std::string, std::string>;

enum class Form { class_folders, table_a_split, table_in_folder, split_column, path_lists };

class RandomDownload {
 public:
  explicit RandomDownload(unsigned seed) : random_(seed) {
    std::vector<std::string> splits{"train", "val", "test"};
    splits.resize(1 + below(3));
    if (splits.size() == 2 && below(2) == 0) splits.back() = "test";
    const std::string style = pick({"{}/", "{}/", "{}_images/", "seg_{}/", "{}_set/"});
    const Index classes = 2 + below(3);
    const bool ids_recur = form_ == Form::table_a_split && below(2) == 0;
    for (Index split = 0; split < std::ssize(splits); ++split) {
      const bool needs_no_folder = splits.size() == 1 && form_ == Form::class_folders;
      const std::string folder =
          needs_no_folder ? "" : fmt::format(fmt::runtime(style), splits[split]);
      if (ids_recur) next_id_ = 100;
      for (Index i = 0, count = classes * (2 + below(2)); i < count; ++i) {
        const std::string label = std::array{
            "fern", "moss", "reed", "tall grass"}[i < 2 * classes ? i / 2 : below(classes)];
        const std::string path = wrapper_ + place_image(splits[split], folder, label);
        truth[files[path] = fmt::format("image {}", truth.size())] = {split, label};
      }
    }
    if (splits.back() == "val" && below(2) == 0) files[wrapper_ + "test/900.jpg"] = "stray";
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

  /// Returns a new image's path, and adds its row to the table that the form has.
  std::string place_image(const std::string& split, const std::string& folder,
                          const std::string& label) {
    const std::string name = std::to_string(next_id_++) + extension_;
    const std::string cell = has_extensions_ ? name : fs::path(name).stem().string();
    const std::string row = fmt::format("{},{}", cell, label);
    switch (form_) {
      case Form::class_folders:
        return fmt::format("{}{}/{}", folder, label, name);
      case Form::table_a_split:
        add_row(split + ".csv", header_, row);
        return folder + name;
      case Form::table_in_folder:
        add_row(folder + "metadata.csv", header_, row);
        return folder + name;
      case Form::split_column:
        add_row("labels.csv", header_ + ",split", fmt::format("{},{}", row, split));
        return fmt::format("images_part_{}/{}", 1 + below(2), name);
      default:
        add_row(fmt::format("meta/{}.txt", split), "", fmt::format("{}/{}", label, cell));
        return fmt::format("images/{}/{}", label, name);
    }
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
  Form form_ = static_cast<Form>(below(5));
  std::string wrapper_ = pick({"", "", "plants/", "archive/Plant Set v2/", "data/"});
  std::string extension_ = pick({".jpg", ".JPEG", ".png"});
  bool has_extensions_ = below(2) == 0;
  std::string header_ = pick({"image_id,label", "file,class", "id,breed"});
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
