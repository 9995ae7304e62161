// Products with broadcast, random masks, and joining and slicing channels.

/// Each pixel of an input serves as many pixels of the result as its `repeats` say.
KERNEL multiply_add(int items, int channels, float scale, TENSOR(x), int x_repeats, TENSOR(factor),
                    int factor_repeats, TENSOR(addend), int addend_repeats, TENSOR(y)) {
  ITEM_BELOW(items);
  const Octet at = octet_of(item, channels);
  float8 result = scale * load(AT(Stored, x), in_row(at, at.row / x_repeats));
  if (HAS(factor)) result *= load(AT(Stored, factor), in_row(at, at.row / factor_repeats));
  if (HAS(addend)) result += load(AT(Stored, addend), in_row(at, at.row / addend_repeats));
  store(AT(Stored, y), at, result);
}

KERNEL apply_mask(int items, int channels, int area, struct MaskRule rule, TENSOR(keys), TENSOR(x),
                  TENSOR(y)) {
  ITEM_BELOW(items);
  const Octet at = octet_of(item, channels);
  const struct ImageKey key = AT(struct ImageKey, keys)[at.row / area];
  const uint first = (uint)(at.row % area) * channels + at.channel;
  float factors[8];
  for (int lane = 0; lane < 8; ++lane) factors[lane] = mask_factor(rule, key, first + lane);
  store(AT(Stored, y), at, load(AT(Stored, x), at) * vload8(0, factors));
}

/// Copies `channels` of each pixel. A pitch counts all channels of a tensor. The copied ones may
/// begin anywhere, so they go one by one.
KERNEL copy_channels(int items, int channels, TENSOR(from), int from_pitch, TENSOR(to),
                     int to_pitch) {
  ITEM_BELOW(items);
  const Octet at = octet_of(item, channels);
  for (int c = at.channel; c < at.channel + lanes_of(at); ++c) {
    NARROW_ONE(AT(Stored, to) + (long)at.row * to_pitch + c,
               WIDEN_ONE(AT(Stored, from) + (long)at.row * from_pitch + c));
  }
}
