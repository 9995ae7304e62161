// im2col and col2im, which turn a convolution into a matrix product. The matrix of patches has a
// row of floats for each output pixel, laid out as [group][tap][channel]. `channels` counts the
// channels of one group.

/// This is im2col. With `ones`, each row ends in a 1.
KERNEL gather_patches(int items, int channels, int groups, int ones, SlidingWindow window,
                      TENSOR(x), TENSOR(patches)) {
  ITEM_BELOW(items);
  const Octet at = octet_of(item, channels);
  const uint taps = window.down.taps * window.across.taps;
  const uint output = at.row / (groups * taps);
  const uint piece = at.row % (groups * taps);
  const uint tap = piece % taps;
  const int pixel = pixel_under(window, output, tap / window.across.taps, tap % window.across.taps);
  float8 values = 0;
  if (pixel >= 0) values = load(AT(Stored, x), in_row(at, pixel * groups + piece / taps));

  const long length = groups * taps * channels + ones;
  global float* line = AT(float, patches) + output * length;
  store_float(line, in_row(at, piece), values);
  if (ones && piece == 0 && at.channel == 0) line[length - 1] = 1;
}

/// This is col2im. Each input pixel gathers its own terms, so no two work-items write one value.
KERNEL sum_patches(int items, int channels, int groups, SlidingWindow window, TENSOR(patches),
                   TENSOR(dx)) {
  ITEM_BELOW(items);
  const Octet at = octet_of(item, channels);
  const int taps = window.down.taps * window.across.taps;
  const int group = at.row % groups;
  float8 sum = 0;
  FOR_EACH_WINDOW_OVER(window, at.row / groups, {
    sum += load_float(AT(float, patches), in_row(at, (output * groups + group) * taps + tap));
  });
  store(AT(Stored, dx), at, sum);
}
