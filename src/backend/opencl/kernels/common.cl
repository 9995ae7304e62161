// The host puts the shared formulas and then this file before every kernel file. It defines
// GROUP_SIZE, the activations' type and the row numbers of the tables in graph/ops.h as compiler
// options (programs.cpp).

// The activations' formulas have ended, so Real is again the float of update_formulas.h.
#undef Real

#define KERNEL kernel __attribute__((reqd_work_group_size(GROUP_SIZE, 1, 1))) void

// TENSOR declares a kernel's parameter as a buffer and an offset, since a sub-buffer would have to
// be aligned. AT gives its address, and HAS tells whether an optional tensor was passed.
#define TENSOR(name) global char *name##_buffer, ulong name##_offset
#define AT(type, name) ((global type*)(name##_buffer + name##_offset))
#define HAS(name) (name##_buffer != 0)

/// Declares `item`, and returns from the work-items that only pad the last work-group.
#define ITEM_BELOW(count)            \
  const int item = get_global_id(0); \
  if (item >= (count)) return

// Stored is the activations' type. All arithmetic is in float.
#if defined(STORED_BF16)
typedef ushort Stored;
#define WIDEN_ONE(from) as_float((uint)(from)[0] << 16)
#define WIDEN_EIGHT(from) as_float8(convert_uint8(*(global const ushort8*)(from)) << 16)
#define NARROW_ONE(to, value) (*(to) = to_bf16((float8)(value)).s0)
#define NARROW_EIGHT(to, values) (*(global ushort8*)(to) = to_bf16(values))

static inline ushort8 to_bf16(float8 values) {
  const uint8 bits = as_uint8(values);
  const uint8 nearest_even = bits + 0x7fff + ((bits >> 16) & 1);
  return convert_ushort8(select(nearest_even, (uint8)0x7fc00000, isnan(values)) >> 16);
}

static inline float8 as_if_stored(float8 values) {
  return as_float8(convert_uint8(to_bf16(values)) << 16);
}
#elif defined(STORED_F16)
#define Stored half
#define WIDEN_ONE(from) vload_half(0, from)
#define WIDEN_EIGHT(from) vloada_half8(0, from)
#define NARROW_ONE(to, value) vstore_half_rte(value, 0, to)
#define NARROW_EIGHT(to, values) vstorea_half8_rte(values, 0, to)

static inline float8 as_if_stored(float8 values) {
  ushort8 bits;
  vstorea_half8_rte(values, 0, (half*)&bits);
  return vloada_half8(0, (const half*)&bits);
}
#else
typedef float Stored;
#define WIDEN_ONE(from) (*(from))
#define WIDEN_EIGHT(from) (*(global const float8*)(from))
#define NARROW_ONE(to, value) (*(to) = (value))
#define NARROW_EIGHT(to, values) (*(global float8*)(to) = (values))

static inline float8 as_if_stored(float8 values) { return values; }
#endif

/// Locates eight neighbouring channels of one row (pixel), which share one byte of a mask. The last
/// octet of a row may have fewer.
typedef struct {
  int row, channel, channels;
} Octet;

static inline int octets_in(int channels) { return (channels + 7) / 8; }

static inline Octet octet_of(int item, int channels) {
  const uint octets = octets_in(channels);
  const Octet at = {item / octets, item % octets * 8, channels};
  return at;
}

static inline Octet in_row(Octet at, int row) {
  at.row = row;
  return at;
}

static inline long offset_of(Octet at) { return (long)at.row * at.channels + at.channel; }
static inline int lanes_of(Octet at) { return min(at.channels - at.channel, 8); }
/// Tells whether every octet has eight channels, in which case each is also aligned.
static inline bool all_whole(Octet at) { return at.channels % 8 == 0; }

static inline float8 load(global const Stored* tensor, Octet at) {
  if (all_whole(at)) return WIDEN_EIGHT(tensor + offset_of(at));
  float lanes[8] = {0};
  for (int i = 0; i < lanes_of(at); ++i) lanes[i] = WIDEN_ONE(tensor + offset_of(at) + i);
  return vload8(0, lanes);
}

static inline void store(global Stored* tensor, Octet at, float8 values) {
  if (all_whole(at)) {
    NARROW_EIGHT(tensor + offset_of(at), values);
    return;
  }
  float lanes[8];
  vstore8(values, 0, lanes);
  for (int i = 0; i < lanes_of(at); ++i) NARROW_ONE(tensor + offset_of(at) + i, lanes[i]);
}

#define DEFINE_UNALIGNED_ACCESS(type)                                             \
  static inline type##8 load_##type(global const type* table, Octet at) {         \
    if (lanes_of(at) == 8) return vload8(0, table + offset_of(at));               \
    type lanes[8] = {0};                                                          \
    for (int i = 0; i < lanes_of(at); ++i) lanes[i] = table[offset_of(at) + i];   \
    return vload8(0, lanes);                                                      \
  }                                                                               \
  static inline void store_##type(global type* table, Octet at, type##8 values) { \
    if (lanes_of(at) == 8) {                                                      \
      vstore8(values, 0, table + offset_of(at));                                  \
      return;                                                                     \
    }                                                                             \
    type lanes[8];                                                                \
    vstore8(values, 0, lanes);                                                    \
    for (int i = 0; i < lanes_of(at); ++i) table[offset_of(at) + i] = lanes[i];   \
  }
DEFINE_UNALIGNED_ACCESS(float)
DEFINE_UNALIGNED_ACCESS(uchar)

/// Applies a scale and a shift for each channel, both of which are optional TENSORs. With one
/// rounding, a result lies on the same side of a kink as the reference's.
#define MAPPED(values, scale, shift, at)                                            \
  fma(values, HAS(scale) ? load_float(AT(float, scale), in_row(at, 0)) : (float8)1, \
      HAS(shift) ? load_float(AT(float, shift), in_row(at, 0)) : (float8)0)

#define LANE_BITS ((int8)(1, 2, 4, 8, 16, 32, 64, 128))

static inline long mask_offset(Octet at) {
  return (long)at.row * octets_in(at.channels) + at.channel / 8;
}

static inline float8 masked(float8 values, global const uchar* mask, Octet at) {
  return select((float8)0, values, ((int8)mask[mask_offset(at)] & LANE_BITS) != 0);
}

/// Describes a window along one axis, with the `size` of the input and the number of `outputs`.
typedef struct {
  int size, outputs, taps, stride, padding;
} WindowAxis;

typedef struct {
  WindowAxis down, across;
} SlidingWindow;

/// Returns the input pixel under a tap of the window of the pixel `output`, or -1 in the padding.
/// Pixels are numbered through the whole batch.
static inline int pixel_under(SlidingWindow s, uint output, int tap_down, int tap_across) {
  const uint line = output / s.across.outputs;
  const int h = (int)(line % s.down.outputs) * s.down.stride + tap_down - s.down.padding;
  const int w = (int)(output % s.across.outputs) * s.across.stride + tap_across - s.across.padding;
  if (h < 0 || h >= s.down.size || w < 0 || w >= s.across.size) return -1;
  return ((int)(line / s.down.outputs) * s.down.size + h) * s.across.size + w;
}

/// Counts the taps of the pixel `output`'s window that lie inside the image.
static inline int taps_inside(SlidingWindow s, uint output) {
  const int top =
      (int)(output / s.across.outputs % s.down.outputs) * s.down.stride - s.down.padding;
  const int left = (int)(output % s.across.outputs) * s.across.stride - s.across.padding;
  return (min(top + s.down.taps, s.down.size) - max(top, 0)) *
         (min(left + s.across.taps, s.across.size) - max(left, 0));
}

/// Returns the first and last outputs along an axis whose windows cover `input`.
static inline int2 windows_over(WindowAxis s, int input) {
  const int padded = input + s.padding;
  return (int2)(max(padded - s.taps + s.stride, 0) / s.stride,
                min(padded / s.stride, s.outputs - 1));
}

/// Runs a statement for each window that covers the input's `pixel`. The statement sees the
/// window's `output` pixel, and the `tap` that lies on `pixel`, counted row by row.
#define FOR_EACH_WINDOW_OVER(s, pixel, statement)                                            \
  do {                                                                                       \
    const int line = (pixel) / s.across.size;                                                \
    const int2 in = (int2)(line % s.down.size, (pixel) % s.across.size);                     \
    const int2 down = windows_over(s.down, in.x);                                            \
    const int2 across = windows_over(s.across, in.y);                                        \
    for (int h = down.x; h <= down.y; ++h) {                                                 \
      for (int w = across.x; w <= across.y; ++w) {                                           \
        const int output = (line / s.down.size * s.down.outputs + h) * s.across.outputs + w; \
        const int tap = (in.x + s.down.padding - h * s.down.stride) * s.across.taps + in.y + \
                        s.across.padding - w * s.across.stride;                              \
        statement;                                                                           \
      }                                                                                      \
    }                                                                                        \
  } while (0)
