// The epilogues of the matrix products that oneDNN or CLBlast compute.

/// Adds up the partial results of a split K. With `keep`, it adds them to what `sums` holds.
KERNEL add_parts(int count, int parts, int keep, TENSOR(partials), TENSOR(sums)) {
  ITEM_BELOW(count);
  float sum = keep ? AT(float, sums)[item] : 0;
  for (long part = 0; part < parts; ++part) sum += AT(float, partials)[part * count + item];
  AT(float, sums)[item] = sum;
}

/// Takes the upper triangle alone, so that the result is symmetric to the last bit.
KERNEL finish_gram(int side, float scale, TENSOR(sums), TENSOR(loss_scale), TENSOR(gram)) {
  ITEM_BELOW(side * side);
  const int row = item / side;
  const int column = item % side;
  const float unscale = HAS(loss_scale) ? 1 / *AT(float, loss_scale) : 1;
  const float sum = AT(float, sums)[min(row, column) * side + max(row, column)];
  AT(float, gram)[item] = sum * unscale * unscale * scale;
}

KERNEL finish_product(int count, TENSOR(product), TENSOR(addend), TENSOR(factors), TENSOR(y)) {
  ITEM_BELOW(count);
  float value = AT(float, product)[item];
  if (HAS(addend)) value += AT(float, addend)[item];
  if (HAS(factors)) value *= AT(float, factors)[item];
  AT(float, y)[item] = value;
}
