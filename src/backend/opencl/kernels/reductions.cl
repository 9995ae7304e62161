// Per-channel sums over pixels. For the whole batch, each work-group writes partial sums, and a
// second kernel adds those as Wides. There are no atomics, so the order of the additions is the
// same in every run.

/// A work-group covers `across` octets of a band of `band_rows` rows. There are `bands` bands.
typedef struct {
  int rows, channels, across, band_rows, bands;
} Tiling;

/// One work-item adds up the rows from `at` to `end`, in steps of `step`.
typedef struct {
  Octet at;
  int end, step;
} Walk;

static inline int band_of(Tiling tiling) { return get_group_id(0) % tiling.bands; }

static inline int first_channel_of(Tiling tiling) {
  return get_group_id(0) / tiling.bands * tiling.across * 8;
}

static inline Walk walk_of(Tiling tiling) {
  const int me = get_local_id(0);
  const int top = band_of(tiling) * tiling.band_rows;
  const int channel = first_channel_of(tiling) + me % tiling.across * 8;
  const Walk walk = {{top + me / tiling.across, channel, tiling.channels},
                     channel < tiling.channels ? min(top + tiling.band_rows, tiling.rows) : 0,
                     GROUP_SIZE / tiling.across};
  return walk;
}

/// Adds up the work-group's items into partials[sum][channel][band].
static inline void write_partials(Tiling tiling, float8 first, float8 second, local float* shared,
                                  global float* partials) {
  const int me = get_local_id(0);
  vstore8(first, 2 * me, shared);
  vstore8(second, 2 * me + 1, shared);
  barrier(CLK_LOCAL_MEM_FENCE);
  for (int i = me; i < tiling.across * 16; i += GROUP_SIZE) {
    const int channel = first_channel_of(tiling) + i / 16 * 8 + i % 8;
    float total = 0;
    for (int j = i; j < GROUP_SIZE * 16; j += tiling.across * 16) total += shared[j];
    if (channel < tiling.channels)
      partials[(i / 8 % 2 * tiling.channels + channel) * tiling.bands + band_of(tiling)] = total;
  }
}

/// Sums around the `pivot` pixel, so that a large mean does not swamp the variance.
KERNEL gather_moments(Tiling tiling, TENSOR(x), TENSOR(pivot), TENSOR(partials)) {
  local float shared[GROUP_SIZE * 16];
  const Walk walk = walk_of(tiling);
  float8 center = 0;
  if (walk.end > 0) center = load(AT(Stored, pivot), in_row(walk.at, 0));
  float8 first = 0;
  float8 second = 0;
  for (Octet at = walk.at; at.row < walk.end; at.row += walk.step) {
    const float8 values = load(AT(Stored, x), at) - center;
    first += values;
    second += values * values;
  }
  write_partials(tiling, first, second, shared, AT(float, partials));
}

KERNEL gate(Tiling tiling, TENSOR(dy), TENSOR(other_dy), TENSOR(mask), TENSOR(x), TENSOR(norm),
            int function, TENSOR(scale), TENSOR(shift), TENSOR(gated), TENSOR(partials)) {
  local float shared[GROUP_SIZE * 16];
  const Walk walk = walk_of(tiling);
  float8 mean = 0;
  if (HAS(norm) && walk.end > 0) mean = load_float(AT(float, norm), in_row(walk.at, NORM_MEAN));
  float8 first = 0;
  float8 second = 0;
  for (Octet at = walk.at; at.row < walk.end; at.row += walk.step) {
    float8 g = load(AT(Stored, dy), at);
    if (HAS(other_dy)) g += load(AT(Stored, other_dy), at);
    if (HAS(mask)) g = masked(g, AT(uchar, mask), at);
    const float8 input = HAS(x) ? load(AT(Stored, x), at) : (float8)0;
    if (function != 0) {
      float8 slope;
      activated(function, MAPPED(input, scale, shift, at), &slope);
      g *= slope;
    }
    first += g;
    second += g * (input - mean);
    if (HAS(gated)) store(AT(Stored, gated), at, g);
  }
  write_partials(tiling, first, second, shared, AT(float, partials));
}

/// Each work-group adds up one channel's partial sums. It writes `both` sums in f64, with the pivot
/// added back, or else `one` of them in fp32.
KERNEL finish_sums(Tiling tiling, Wide rows, TENSOR(partials), TENSOR(pivot), TENSOR(both),
                   TENSOR(one), int one_is_second) {
  local Wide shared[GROUP_SIZE];
  const int channel = get_group_id(0);
  global const float* parts = AT(float, partials) + channel * tiling.bands;
  Wide first = 0;
  Wide second = 0;
  for (int band = get_local_id(0); band < tiling.bands; band += GROUP_SIZE) {
    first = wide_add(first, (Wide)(parts[band], 0));
    second = wide_add(second, (Wide)(parts[tiling.channels * tiling.bands + band], 0));
  }
  first = group_sum(first, shared);
  second = group_sum(second, shared);
  if (get_local_id(0) != 0) return;
  if (HAS(one)) {
    AT(float, one)[channel] = one_is_second ? second.x : first.x;
    return;
  }
  const Wide center = (Wide)(HAS(pivot) ? WIDEN_ONE(AT(Stored, pivot) + channel) : 0, 0);
  const Wide total = wide_add(first, wide_multiply(rows, center));
  AT(ulong, both)[channel] = to_f64(total);
  AT(ulong, both)
  [tiling.channels + channel] =
      to_f64(wide_add(second, wide_multiply(center, wide_add(first, total))));
}

/// A work-group takes `across` octets of one image, which is one band, and its items share the
/// pixels.
KERNEL sum_images(Tiling tiling, float scale, TENSOR(x), TENSOR(factor), TENSOR(y)) {
  local float8 shared[GROUP_SIZE];
  const Walk walk = walk_of(tiling);
  const int me = get_local_id(0);
  float8 sum = 0;
  for (Octet at = walk.at; at.row < walk.end; at.row += walk.step)
    sum += load(AT(Stored, x), at) * (HAS(factor) ? load(AT(Stored, factor), at) : (float8)1);
  shared[me] = sum;
  barrier(CLK_LOCAL_MEM_FENCE);
  if (me < tiling.across && walk.end > 0) {
    for (int other = me + tiling.across; other < GROUP_SIZE; other += tiling.across)
      sum += shared[other];
    store(AT(Stored, y), in_row(walk.at, band_of(tiling)), scale * sum);
  }
}
