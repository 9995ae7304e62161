// Conversions between float and the activations' 16-bit type.

KERNEL widen(int items, int channels, TENSOR(x), TENSOR(y)) {
  ITEM_BELOW(items);
  const Octet at = octet_of(item, channels);
  store_float(AT(float, y), at, load(AT(Stored, x), at));
}

KERNEL narrow(int items, int channels, TENSOR(x), TENSOR(y)) {
  ITEM_BELOW(items);
  const Octet at = octet_of(item, channels);
  store(AT(Stored, y), at, load_float(AT(float, x), at));
}

/// Rounds floats to the activations' precision, but stores them as floats.
KERNEL round_floats(int items, int channels, TENSOR(x), TENSOR(y)) {
  ITEM_BELOW(items);
  const Octet at = octet_of(item, channels);
  store_float(AT(float, y), at, as_if_stored(load_float(AT(float, x), at)));
}
