#include "data/image_set.h"

#include "base/error.h"
#include "data/image/samples.h"

namespace residua {

StoredImage ImageSet::read_labelled(Index image) const {
  StoredImage stored = read(image);
  if (labels[image] == no_label) {
    fail_data(in_file(name(image)), "has no label, or one past the limit of {}.", max_classes,
              Remedy("Give it one, or remove it."));
  }
  return stored;
}

Image ImageSet::decode(Index image, StoredImage stored, const DecodeOptions& options) const {
  if (auto* pixels = std::get_if<Image>(&stored)) {
    return with_image_name(image, [&] { return adjusted(std::move(*pixels), options); });
  }
  return with_image_name(image, [&] { return decode_image(std::get<Bytes>(stored), options); });
}

void ImageSet::throw_named(Index image, const Error& error) const {
  if (error.kind() != ErrorKind::data) throw Error(error);
  if (!problem_of(error).remedy.parts.empty()) raise_in_file(error, name(image));
  fail_data(in_file(name(image)), "{}.", error.what(),
            Remedy("Replace the image, or save it again as JPEG or PNG."));
}

std::vector<ImageSet*> Splits::sets() {
  std::vector<ImageSet*> present;
  for (auto* split : {&train, &validation, &test}) {
    if (*split) present.push_back(&**split);
  }
  return present;
}

void DamageLog::note(Index sample, const std::string& message) {
  if (!samples_.insert(sample).second) return;
  if (std::ssize(samples_) == set_size_) fail_data("{}", message);
  if (std::ssize(samples_) > limit_) {
    fail_data("{}", message, Remedy("Or raise --max-bad-images, now {}, to skip it.", limit_));
  }
  warn_("skipping " + message);
}

void DamageLog::check_total(Index count) const {
  if (count <= limit_ && count < set_size_) return;
  fail_data("{} of {} images could not be read.", count, set_size_,
            Remedy("Find them with data check, or raise --max-bad-images, now {}.", limit_));
}

}  // namespace residua
