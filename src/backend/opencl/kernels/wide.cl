// Arithmetic for the graph's f64 tensors, on devices that have no double or a slow one. A Wide is a
// double-float: the unevaluated sum of two floats, which is good for 46 bits (Dekker 1971). In
// memory the tensors are ordinary IEEE doubles, which from_f64() and to_f64() convert bit by bit.

// These expressions recover the rounding error of the operation before them, which contracting them
// into fused multiply-adds would destroy.
#pragma OPENCL FP_CONTRACT OFF

typedef float2 Wide;

static inline Wide wide(float large, float small) {
  const float sum = large + small;
  return (Wide)(sum, small - (sum - large));
}

static inline Wide wide_add(Wide a, Wide b) {
  const float sum = a.x + b.x;
  const float of_b = sum - a.x;
  return wide(sum, (a.x - (sum - of_b)) + (b.x - of_b) + (a.y + b.y));
}

static inline Wide wide_multiply(Wide a, Wide b) {
  const float product = a.x * b.x;
  return wide(product, fma(a.x, b.x, -product) + (a.x * b.y + a.y * b.x));
}

#pragma OPENCL FP_CONTRACT ON

#define FRACTION_BITS 52
#define EXPONENT_BIAS 1023
#define HIDDEN_BIT (1UL << FRACTION_BITS)

static inline int exponent_of(ulong f64) {
  return (int)(f64 >> FRACTION_BITS & 0x7ff) - EXPONENT_BIAS;
}
static inline ulong significand_of(ulong f64) { return (f64 & (HIDDEN_BIT - 1)) | HIDDEN_BIT; }

/// Gives zero below the range of floats, and NaN above it.
static inline Wide from_f64(ulong f64) {
  const int exponent = exponent_of(f64);
  const Wide size =
      wide(ldexp((float)(significand_of(f64) >> 29), exponent - 23),
           ldexp((float)(significand_of(f64) & 0x1fffffff), exponent - FRACTION_BITS));
  return f64 >> 63 != 0 ? -size : size;
}

/// Converts a double that holds a non-negative integer.
static inline int int_from_f64(ulong f64) {
  return f64 == 0 ? 0 : (int)(significand_of(f64) >> (FRACTION_BITS - exponent_of(f64)));
}

static inline ulong to_f64(Wide value) {
  if (!isfinite(value.x)) return 0x7ff8UL << 48;
  if (value.x == 0) return 0;
  const int shift = 60 - ilogb(value.x);
  const long fixed = (long)ldexp(value.x, shift) + (long)ldexp(value.y, shift);
  const ulong size = abs(fixed);
  const int top = 63 - (int)clz(size);
  return (fixed < 0 ? 1UL << 63 : 0) | (ulong)(top - shift + EXPONENT_BIAS) << FRACTION_BITS |
         (size >> (top - FRACTION_BITS) & (HIDDEN_BIT - 1));
}

/// Adds up the values of a work-group's items. All of them must call it, and all get the sum.
/// `shared` must have GROUP_SIZE elements.
static inline Wide group_sum(Wide own, local Wide* shared) {
  const int me = get_local_id(0);
  barrier(CLK_LOCAL_MEM_FENCE);
  shared[me] = own;
  for (int reach = GROUP_SIZE / 2; reach > 0; reach /= 2) {
    barrier(CLK_LOCAL_MEM_FENCE);
    if (me < reach) shared[me] = wide_add(shared[me], shared[me + reach]);
  }
  barrier(CLK_LOCAL_MEM_FENCE);
  return shared[0];
}
