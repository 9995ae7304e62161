#include "data/sample.h"

#include "data/formats/idx.h"

// The assembler includes a file instantly, whereas a generated array would take seconds to compile.
#define RESIDUA_EMBED(symbol, file)                                                     \
  asm(".pushsection .rodata\n" #symbol                                                  \
      ":\n"                                                                             \
      ".incbin \"" RESIDUA_SAMPLE_FOLDER "/" file "\"\n" #symbol                        \
      "_end:\n"                                                                         \
      ".balign 8\n" #symbol "_size: .quad " #symbol "_end - " #symbol "\n.popsection"); \
  extern "C" __attribute__((visibility("hidden"))) const std::uint8_t symbol[];         \
  extern "C" __attribute__((visibility("hidden"))) const std::uint64_t symbol##_size

RESIDUA_EMBED(sample_train_images, "train-images-idx3-ubyte.gz");
RESIDUA_EMBED(sample_train_labels, "train-labels-idx1-ubyte.gz");
RESIDUA_EMBED(sample_test_images, "t10k-images-idx3-ubyte.gz");
RESIDUA_EMBED(sample_test_labels, "t10k-labels-idx1-ubyte.gz");

namespace residua {
namespace {

ImageSet read_split(const std::string& name, ByteView images, ByteView labels) {
  ImageSet set = parse_idx({name, images}, {name, labels});
  set.classes = {"T-shirt/top", "Trouser", "Pullover", "Dress", "Coat",
                 "Sandal",      "Shirt",   "Sneaker",  "Bag",   "Ankle boot"};
  set.kind = SetKind::bundled_sample;
  return set;
}

}  // namespace

Splits bundled_sample() {
  return {read_split("the bundled Fashion-MNIST sample",
                     {sample_train_images, sample_train_images_size},
                     {sample_train_labels, sample_train_labels_size}),
          read_split("the bundled Fashion-MNIST validation sample",
                     {sample_test_images, sample_test_images_size},
                     {sample_test_labels, sample_test_labels_size})};
}

}  // namespace residua
