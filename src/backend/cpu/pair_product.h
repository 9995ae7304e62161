// The matrix product in bf16, with AVX-512 BF16's dot product: it multiplies pairs of values that
// are neighbours along K, and adds in fp32. A pair takes the place of one float in product.h, so
// pointers and strides count pairs. Nothing here may be called unless has_pair_products() is true.
#pragma once

#include "backend/cpu/product.h"

namespace residua::cpu {

/// Tells whether these products run natively, which Highway offers on AMD's Zen 4 and later.
[[nodiscard]] bool has_pair_products();
/// Lets tests run these products on any processor with AVX-512, in other instructions.
void emulate_pair_products(bool emulated);

/// Multiplies by a packed b. `depth` counts pairs.
void multiply_pairs(const Product& product, ReadAhead& ahead);
/// Multiplies a transposed a by a b that is not packed. Both have a row of bf16 for each step along
/// K, and the kernel pairs up their rows. `depth` counts rows.
void multiply_row_pairs(const Product& product, ReadAhead& ahead);

/// Packs a matrix of `rows` dense rows of bf16 as pack_panels() would pack its pairs of rows. Its
/// columns must be whole pieces.
void pack_row_pairs(const float* from, Index rows, Index columns, float* packed, Range pieces);

}  // namespace residua::cpu
