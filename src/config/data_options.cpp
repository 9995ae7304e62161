// The options that say where the data is and how it is read. option_table.cpp explains an entry.
#include "config/option_builder.h"
#include "data/split.h"

namespace residua::option_table {

void OptionBuilder::add_data() {
  heading_ = "Data";
  const Command splitting = train | data_check | data_pack;
  add("data", text(s.data.path, "PATH"), opening | data_index | diagnose,
      locates_data | input_path | popular,
      "The images: class folders or a table of paths and labels, loose or in a zip or tar; "
      "TFRecords, TFDS, WebDataset, NumPy, CIFAR or IDX files; cifar10 or fashion-mnist, which "
      "are downloaded; or synthetic",
      "a bundled sample for train, and noise for bench");
  add("val-data", text(s.data.val_path, "PATH"), splitting, locates_data | input_path,
      "Take the validation images from this path, in any format of --data",
      "the validation split under --data");
  add("val-split", real(s.data.val_split, 0.0001, 0.9), opening, locates_data | popular,
      "Hold out this share of the training images for validation");
  instead_of("val-data");
  add("folds", integer(s.data.folds, 2, 100), splitting | eval | predict, locates_data,
      "Cross-validate: divide the training images into K folds, and train once without each");
  add("fold", integer(s.data.fold, 1, 100), splitting | eval | predict, locates_data,
      "Hold out only this one of --folds, counted from 1", "each in turn");
  only_with("folds");
  add("task", choice(s.data.task, task_names), opening, result,
      "What is learnt of an image: one class, any number of labels, or numbers",
      "that of --weights in eval and predict, and otherwise classify");
  add("sampling", choice(s.data.sampling = Sampling::uniform, sampling_names), train, result,
      "Show each training image once in an epoch, or each class or label equally often");
  add("split", choice(s.data.split, split_names), eval | predict, chooses_images,
      "The split of --data to use", "val, or else test, or else train");
  add("val-images", integer(s.data.val_images, 0, max_scored_images), train | eval | predict,
      inherited | chooses_images, "Score only the first N validation images; 0 scores none", "all");
  add("val-repeat", toggle(s.data.val_repeat), train | eval, inherited,
      "Repeat the validation images until there are --val-images of them");
  add("first-label", integer(s.data.first_label, 0, 1), opening, inherited,
      "The number of the first class, where labels are numbers", "1 if no label is 0");
  add("labels-from", choice(s.data.labels_from = LabelSource::automatic, label_source_names),
      opening, locates_data,
      "Read no table, and take as classes all outer folders, the folders that hold the images, "
      "or the starts of names such as cat.1.jpg");
  add("class-order", choice(s.data.class_order = ClassOrder::automatic, class_order_names), running,
      locates_data,
      "The order of class folders for --weights that name no classes: sorted as torchvision "
      "does, 10 before 2, or natural as timm does");
  add("path-column", text(s.data.path_column, "NAME|N"), opening, locates_data,
      "The column of a table, or the NumPy array, that holds the images",
      "found from the headings and cells");
  add("label-column", text(s.data.label_column, "NAME|N"), opening, locates_data,
      "The column of a table, the key of a record or the NumPy array that holds the labels; or "
      "several one-hot columns or targets, with commas between them",
      "found from the headings and cells");
  add("group-column", text(s.data.group_column, "NAME|N"), opening, locates_data,
      "The column of a table that names groups, such as patients, which --val-split and "
      "--folds keep whole; or none",
      "found from the headings");
  add("split-column", text(s.data.split_column, "NAME|N"), opening, locates_data,
      "The column of a table that holds train, val and test, or true for validation; or none",
      "found from the headings and cells");
  add("skip-unlabelled", toggle(s.data.skip_unlabelled), opening, locates_data,
      "Leave out the rows that have no label, or no target at all");
  add("image-folder", text(s.data.image_folder, "DIR"), opening, locates_data | input_path,
      "The folder or archive that holds the images of a table", "beside the table, or below it");
  add("index-folder", text(s.data.index_folder, "DIR"), opening, locates_data | input_path,
      "The folder with DALI's .idx files for TFRecords", "beside the records, or idx_files there");
  add("max-bad-images", integer(s.loader.max_bad_images, 0, max_steps), loading | data_pack,
      inherited | chooses_images, "Skip up to N damaged images in a split before stopping",
      "1% of the split");
  add("ram-cache", byte_count(s.loader.ram_cache), learning | data_bench, shapes_benchmark,
      "Keep up to this much of each split in memory, such as 8G; 0 also keeps none on a GPU",
      "small sets in train, and otherwise 0");
  add("decode", choice(s.loader.decoder = Decoder::cpu, decoder_names),
      running | data_bench | diagnose, none,
      "Where JPEGs are decoded; gpu needs an NVIDIA GPU and nvJPEG");
}

}  // namespace residua::option_table
