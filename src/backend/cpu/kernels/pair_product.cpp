// Compiles the kernels of pair_product.h, in the way that portable.cpp explains. Only these gain
// from Zen 4's instructions, so src/CMakeLists.txt compiles only this file for them. Its copy for
// plain AVX-512 differs in that one instruction, and serves the tests.
#include "backend/cpu/pair_product.h"

#include <atomic>

#include "base/machine.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/kernels/pair_product.cpp"
#include <hwy/foreach_target.h>
// The headers below are compiled once per instruction set.
#include "backend/cpu/kernels/lanes-inl.h"

// Highway gives a better instruction set a lower number.
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
#include "backend/cpu/kernels/pair_product-inl.h"
#else
// A dispatch table needs a function for every instruction set.
namespace residua::cpu::HWY_NAMESPACE {

bool can_multiply_pairs(bool /*emulated*/) { return false; }

[[noreturn]] static void needs_avx512() { HWY_ABORT("Products in bf16 need AVX-512."); }
void multiply_pairs(const Product& /*p*/, ReadAhead& /*ahead*/) { needs_avx512(); }
void multiply_row_pairs(const Product& /*p*/, ReadAhead& /*ahead*/) { needs_avx512(); }
void pack_row_pairs(const float* /*from*/, Index /*rows*/, Index /*columns*/, float* /*packed*/,
                    Range /*pieces*/) {
  needs_avx512();
}

}  // namespace residua::cpu::HWY_NAMESPACE
#endif

#if HWY_ONCE
namespace residua::cpu {
namespace {

std::atomic<bool> pair_products_are_emulated = false;

}  // namespace

HWY_EXPORT(can_multiply_pairs);
bool has_pair_products() {
  return HWY_DYNAMIC_DISPATCH(can_multiply_pairs)(pair_products_are_emulated);
}

void emulate_pair_products(bool emulated) { pair_products_are_emulated = emulated; }

RESIDUA_DISPATCH(void, multiply_pairs, (const Product& product, ReadAhead& ahead), (product, ahead))
RESIDUA_DISPATCH(void, multiply_row_pairs, (const Product& product, ReadAhead& ahead),
                 (product, ahead))
RESIDUA_DISPATCH(void, pack_row_pairs,
                 (const float* from, Index rows, Index columns, float* packed, Range pieces),
                 (from, rows, columns, packed, pieces))

}  // namespace residua::cpu
#endif
