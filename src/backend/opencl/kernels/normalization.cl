// The element-wise passes of batch norm, addition, activations, biases and layer norm.

/// Treats the batch as one long row of values.
KERNEL normalize_pixels(int count, int channels, float4 scale, float4 shift, TENSOR(pixels),
                        TENSOR(y)) {
  ITEM_BELOW(octets_in(count));
  const Octet at = {0, item * 8, count};
  const uint8 channel = ((uint8)at.channel + (uint8)(0, 1, 2, 3, 4, 5, 6, 7)) % (uint)channels;
  const float8 values = convert_float8(load_uchar(AT(uchar, pixels), at));
  store(AT(Stored, y), at, values * shuffle(scale, channel) + shuffle(shift, channel));
}

typedef struct {
  float scale[32], shift[32];
} BandScaling;

KERNEL normalize_float_pixels(int count, int channels, BandScaling bands, TENSOR(pixels),
                              TENSOR(y)) {
  ITEM_BELOW(count);
  const int c = item % channels;
  NARROW_ONE(AT(Stored, y) + item, AT(float, pixels)[item] * bands.scale[c] + bands.shift[c]);
}

KERNEL activate(int items, int channels, int function, TENSOR(x), TENSOR(scale), TENSOR(shift),
                TENSOR(residual), TENSOR(residual_scale), TENSOR(residual_shift), TENSOR(y),
                TENSOR(mask)) {
  ITEM_BELOW(items);
  const Octet at = octet_of(item, channels);
  float8 sum = MAPPED(load(AT(Stored, x), at), scale, shift, at);
  if (HAS(residual))
    sum += MAPPED(load(AT(Stored, residual), at), residual_scale, residual_shift, at);
  float8 slope;
  store(AT(Stored, y), at, activated(function, sum, &slope));
  if (!HAS(mask)) return;
  const int8 bits = (sum > 0) & LANE_BITS;
  const int4 halves = bits.lo | bits.hi;
  AT(uchar, mask)[item] = halves.x | halves.y | halves.z | halves.w;
}

KERNEL norm_data_gradient(int items, int channels, TENSOR(dy), TENSOR(mask), TENSOR(x),
                          TENSOR(dx_coeffs), TENSOR(dx)) {
  ITEM_BELOW(items);
  const Octet at = octet_of(item, channels);
  global const float* table = AT(float, dx_coeffs);
  float8 g = load(AT(Stored, dy), at);
  if (HAS(mask)) g = masked(g, AT(uchar, mask), at);
  const float8 centered = load(AT(Stored, x), at) - load_float(table, in_row(at, DX_MEAN));
  store(AT(Stored, dx), at,
        load_float(table, in_row(at, DX_OF_GRADIENT)) * g +
            (load_float(table, in_row(at, DX_OF_CENTERED)) * centered +
             load_float(table, in_row(at, DX_CONSTANT))));
}

static inline float sum_of_lanes(float8 values) {
  const float4 halves = values.lo + values.hi;
  return halves.x + halves.y + halves.z + halves.w;
}

/// Runs a statement for each octet `at` of the pixel `item`.
#define FOR_EACH_OCTET(statement) \
  for (Octet at = {item, 0, channels}; at.channel < channels; at.channel += 8) statement

// In the next two kernels a work-item handles a whole pixel. A load gives zeros past its end.

KERNEL layer_norm(int pixels, int channels, float epsilon, TENSOR(x), TENSOR(y),
                  TENSOR(inverse_deviation)) {
  ITEM_BELOW(pixels);
  float8 sums = 0;
  FOR_EACH_OCTET(sums += load(AT(Stored, x), at));
  const float mean = sum_of_lanes(sums) / channels;
  sums = 0;
  FOR_EACH_OCTET({
    const float8 centered = load(AT(Stored, x), at) - mean;
    sums += select((float8)0, centered * centered, (int8)(0, 1, 2, 3, 4, 5, 6, 7) < lanes_of(at));
  });
  const float scale = 1 / sqrt(sum_of_lanes(sums) / channels + epsilon);
  FOR_EACH_OCTET(store(AT(Stored, y), at, (load(AT(Stored, x), at) - mean) * scale));
  if (HAS(inverse_deviation)) AT(float, inverse_deviation)[item] = scale;
}

KERNEL layer_norm_gradient(int pixels, int channels, TENSOR(dy), TENSOR(y),
                           TENSOR(inverse_deviation), TENSOR(dx)) {
  ITEM_BELOW(pixels);
  float8 sums = 0;
  float8 products = 0;
  FOR_EACH_OCTET({
    const float8 gradient = load(AT(Stored, dy), at);
    sums += gradient;
    products += gradient * load(AT(Stored, y), at);
  });
  const float mean = sum_of_lanes(sums) / channels;
  const float along_y = sum_of_lanes(products) / channels;
  const float scale = AT(float, inverse_deviation)[item];
  FOR_EACH_OCTET(
      store(AT(Stored, dx), at,
            scale * (load(AT(Stored, dy), at) - mean - load(AT(Stored, y), at) * along_y)));
}

/// `share` is one over the number of values in a sum, and `unbias` Bessel's correction.
KERNEL norm_coefficients(int channels, Wide share, float unbias, float epsilon, float momentum,
                         TENSOR(sums), TENSOR(gamma), TENSOR(beta), TENSOR(running_mean),
                         TENSOR(running_variance), TENSOR(norm)) {
  ITEM_BELOW(channels);
  global float* kept_mean = AT(float, running_mean) + item;
  global float* kept_variance = AT(float, running_variance) + item;
  float mean = *kept_mean;
  float variance = *kept_variance;
  if (HAS(sums)) {
    const Wide first = wide_multiply(from_f64(AT(ulong, sums)[item]), share);
    const Wide second = wide_multiply(from_f64(AT(ulong, sums)[channels + item]), share);
    mean = first.x;
    variance = wide_add(second, -wide_multiply(first, first)).x;
    variance = variance < 0 ? 0 : variance;
    *kept_mean += momentum * (mean - *kept_mean);
    *kept_variance += momentum * (variance * unbias - *kept_variance);
  }
  const float inverse_deviation = 1 / sqrt(variance + epsilon);
  const float scale = AT(float, gamma)[item] * inverse_deviation;
  global float* column = AT(float, norm) + item;
  column[NORM_SCALE * channels] = scale;
  column[NORM_SHIFT * channels] = fma(-mean, scale, AT(float, beta)[item]);
  column[NORM_MEAN * channels] = mean;
  column[NORM_INVERSE_DEVIATION * channels] = inverse_deviation;
}

KERNEL norm_gradient_coefficients(int channels, float share, TENSOR(sums), TENSOR(norm),
                                  TENSOR(dx_coeffs), TENSOR(dgamma), TENSOR(dbeta)) {
  ITEM_BELOW(channels);
  global const float* known = AT(float, norm) + item;
  const float scale = known[NORM_SCALE * channels];
  const float inverse_deviation = known[NORM_INVERSE_DEVIATION * channels];
  const float of_beta = from_f64(AT(ulong, sums)[item]).x;
  const float of_gamma = from_f64(AT(ulong, sums)[channels + item]).x * inverse_deviation;
  AT(float, dgamma)[item] = of_gamma;
  AT(float, dbeta)[item] = of_beta;
  global float* column = AT(float, dx_coeffs) + item;
  column[DX_OF_GRADIENT * channels] = scale;
  column[DX_OF_CENTERED * channels] = -scale * share * inverse_deviation * of_gamma;
  column[DX_CONSTANT * channels] = -scale * share * of_beta;
  column[DX_MEAN * channels] = known[NORM_MEAN * channels];
}
