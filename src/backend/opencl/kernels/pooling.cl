KERNEL max_pool(int items, int channels, SlidingWindow window, TENSOR(x), TENSOR(y),
                TENSOR(argmax)) {
  ITEM_BELOW(items);
  const Octet at = octet_of(item, channels);
  float8 best = 0;
  int8 best_tap = -1;
  for (int r = 0; r < window.down.taps; ++r) {
    for (int s = 0; s < window.across.taps; ++s) {
      const int pixel = pixel_under(window, at.row, r, s);
      if (pixel < 0) continue;
      const float8 values = load(AT(Stored, x), in_row(at, pixel));
      const int8 wins = (best_tap < 0) | (values > best) | isnan(values);
      best = select(best, values, wins);
      best_tap = select(best_tap, (int8)(r * window.across.taps + s), wins);
    }
  }
  store(AT(Stored, y), at, best);
  if (HAS(argmax)) store_uchar(AT(uchar, argmax), at, convert_uchar8(best_tap));
}

KERNEL max_pool_gradient(int items, int channels, SlidingWindow window, TENSOR(dy), TENSOR(argmax),
                         TENSOR(dx)) {
  ITEM_BELOW(items);
  const Octet at = octet_of(item, channels);
  float8 sum = 0;
  FOR_EACH_WINDOW_OVER(window, at.row, {
    const int8 won = convert_int8(load_uchar(AT(uchar, argmax), in_row(at, output))) == tap;
    sum += select((float8)0, load(AT(Stored, dy), in_row(at, output)), won);
  });
  store(AT(Stored, dx), at, sum);
}

KERNEL average_pool(int items, int channels, SlidingWindow window, TENSOR(x), TENSOR(y)) {
  ITEM_BELOW(items);
  const Octet at = octet_of(item, channels);
  float8 sum = 0;
  for (int r = 0; r < window.down.taps; ++r) {
    for (int s = 0; s < window.across.taps; ++s) {
      const int pixel = pixel_under(window, at.row, r, s);
      if (pixel >= 0) sum += load(AT(Stored, x), in_row(at, pixel));
    }
  }
  store(AT(Stored, y), at, sum / taps_inside(window, at.row));
}

KERNEL average_pool_gradient(int items, int channels, SlidingWindow window, TENSOR(dy),
                             TENSOR(dx)) {
  ITEM_BELOW(items);
  const Octet at = octet_of(item, channels);
  float8 sum = 0;
  FOR_EACH_WINDOW_OVER(
      window, at.row,
      sum += load(AT(Stored, dy), in_row(at, output)) / taps_inside(window, output));
  store(AT(Stored, dx), at, sum);
}

// In the next two kernels the window has one tap. A work-item handles one element rather than an
// octet, since the channels are shifted.

KERNEL subsample(int items, int x_channels, int y_channels, SlidingWindow window, TENSOR(x),
                 TENSOR(y)) {
  ITEM_BELOW(items);
  const int c = item % y_channels - (y_channels - x_channels) / 2;
  const long pixel = pixel_under(window, item / y_channels, 0, 0);
  const float value =
      c >= 0 && c < x_channels ? WIDEN_ONE(AT(Stored, x) + pixel * x_channels + c) : 0;
  NARROW_ONE(AT(Stored, y) + item, value);
}

KERNEL subsample_gradient(int items, int x_channels, int y_channels, SlidingWindow window,
                          TENSOR(dy), TENSOR(dx)) {
  ITEM_BELOW(items);
  const int c = item % x_channels + (y_channels - x_channels) / 2;
  float value = 0;
  FOR_EACH_WINDOW_OVER(window, item / x_channels,
                       value = WIDEN_ONE(AT(Stored, dy) + (long)output * y_channels + c));
  NARROW_ONE(AT(Stored, dx) + item, value);
}
