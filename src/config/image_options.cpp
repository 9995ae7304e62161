// The options that say how images become inputs. option_table.cpp explains an entry.
#include "config/option_builder.h"
#include "weights/model_card.h"

namespace residua::option_table {

void OptionBuilder::add_images() {
  heading_ = "Images";
  const char* measured = "that of --weights, or measured on the training images";
  add("image-size", image_size(s.images.size, max_image_side), loading | diagnose,
      result | sweepable | popular,
      "The side of the square that images are scaled to, in pixels, or a height and a width",
      "that of --weights, of small images, or of the model");
  add("fit", choice(s.images.fit, fit_names), loading, result,
      "Cut off what does not fit the input's shape, or keep the whole image between black borders "
      "or stretched",
      "that of --weights, or crop");
  add("channels", integer(s.images.channels, 1, max_channels), augmenting | data_check, result,
      "The channels of the network's input; grey and colour are converted to 1 or 3",
      "every band of the images, or of --bands; grey and colour follow --weights");
  add("interpolation", choice(s.images.interpolation, interpolation_names), loading, result,
      "The filter that scales images", "that of --weights, or bilinear");
  add("crop-ratio", real(s.images.crop_ratio, 0.01, 1), loading, result,
      "The central share of an image's shorter side that validation and prediction keep",
      "that of --weights; else 0.875 with --augment imagenet and --fit crop, and 1");
  add("ignore-exif", toggle(s.images.ignore_exif), decoding, result,
      "Take images as stored, without turning them upright by their EXIF tag",
      "as --weights were trained, or off");
  add("intensity-range", intensity_ranges(s.images.ranges), decoding, result,
      "The stored values that become black and white, such as 0,4095 for a 12-bit camera, or a "
      "pair for each channel, such as 0:4095,-30:5",
      "that of --weights; else found from training images of more than eight bits");
  add("bands", bands(s.images.bands), decoding, result,
      "The bands or pages of each file, counted from 1, that become the channels",
      "those of --weights, or all");
  add("pixel-type", choice(s.images.pixel_type, pixel_type_names), loading | data_check, result,
      "Round pixels to eight bits, which is faster, or keep their full depth",
      "that of --weights; float32 to train on anything but eight-bit grey or colour");
  add("background", choice(s.images.background, background_names), decoding, result,
      "The colour behind transparent pixels; none drops the transparency",
      "that of --weights, or none");
  add("mean", per_channel(s.images.mean, -1, 1), running, result,
      "The mean that is subtracted from each channel, where white is 1", measured);
  add("std", per_channel(s.images.deviation, 0.001, 1), running, result,
      "The standard deviation that each channel is divided by, where white is 1", measured);
}

void OptionBuilder::add_augmentation() {
  heading_ = "Augmentation";
  Augmentation& a = s.augmentation;
  const unsigned costly = result | shapes_benchmark;
  add("augment", choice(a.crop, augment_names), augmenting, costly | popular,
      "How training crops an image: centrally, shifted over padding, or at a random area and "
      "aspect",
      "imagenet above 64 pixels with --fit crop; else crop-flip, or none for MNIST-like sets");
  add("crop-area", interval(a.area, 0.001, 1), augmenting, result,
      "The range of the share of an image that a random crop keeps");
  only_with("augment", {"imagenet"});
  add("crop-aspect", interval(a.aspect, 0.01, 100), augmenting, result,
      "The range of a random crop's width over its height");
  only_with("augment", {"imagenet"});
  add("pad", integer(a.pad, 0, max_image_side), augmenting, result,
      "The largest random shift of an image, in pixels", "an eighth of the side");
  only_with("augment", {"crop-flip"});
  add("flip", choice(a.flip, flip_names), augmenting, result,
      "Mirror training images at random in these directions",
      "horizontal, or none with --augment none");
  add("rotate", rotation(a.rotation), augmenting, result,
      "Turn training images at random: by quarter turns, by any angle, or by up to so many degrees "
      "either way");
  add("auto-augment", choice(a.automatic, auto_augment_names), augmenting, costly,
      "Apply RandAugment or TrivialAugment");
  add("rand-ops", integer(a.rand_operations, 1, 10), augmenting, result,
      "The number of operations that RandAugment applies to an image");
  only_with("auto-augment", {"rand"});
  add("rand-magnitude", integer(a.rand_magnitude, 0, 30), augmenting, result,
      "The strength of RandAugment's operations, out of 30");
  only_with("auto-augment", {"rand"});
  add("color-jitter", real(a.colour_jitter, 0, 1), augmenting, costly,
      "Scale brightness, contrast and saturation by random factors from 1 - X to 1 + X");
  add("hue-jitter", real(a.hue_jitter, 0, 0.5), augmenting, result,
      "Turn the hue at random by up to this share of the colour circle");
  add("random-erase", real(a.erase_probability, 0, 1), augmenting, result,
      "The probability of erasing a random rectangle of an image");
  add("mixup", real(a.mixup, 0, 100), augmenting, costly,
      "Blend pairs of images and their labels, with this alpha, such as 0.2; 0 is off");
  add("cutmix", real(a.cutmix, 0, 100), augmenting, costly,
      "Paste a part of another image and mix the labels, with this alpha, such as 1; 0 is off");
}

}  // namespace residua::option_table
