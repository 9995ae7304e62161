#include "data/open.h"

#include "base/error.h"
#include "data/classes.h"
#include "data/layout.h"
#include "data/split.h"

namespace residua {
namespace {

namespace fs = std::filesystem;

Splits read_splits(const Layout& layout, const OpenOptions& options) {
  Splits splits;
  if (layout.train) splits.train = layout.train();
  if (options.val_split && splits.train) {
    splits = hold_out(*splits.train, *options.val_split);
  } else if (layout.validation) {
    splits.validation = layout.validation();
  }
  settle_first_label(splits, options.first_label);
  return splits;
}

}  // namespace

Splits open_splits(const fs::path& path, const OpenOptions& options) {
  return read_splits(find_layout(path, options), options);
}

ImageSet open_for_training(const fs::path& path, const OpenOptions& options) {
  const Layout layout = find_layout(path, options);
  return read_splits({layout.train ? layout.train : layout.validation, {}}, options).train.value();
}

ImageSet open_for_scoring(const fs::path& path, const OpenOptions& options) {
  Layout layout = find_layout(path, options);
  if (layout.validation && !options.val_split) layout.train = {};
  Splits splits = read_splits(layout, options);
  return std::move(splits.validation ? *splits.validation : splits.train.value());
}

}  // namespace residua
