// Compiles the kernels of product.h, winograd.h and grouped.h for AVX2 and AVX-512, in the way
// that portable.cpp explains. On any other instruction set oneDNN gets every convolution, so a copy
// of these kernels, which are slow to compile, would never run.
#include <bit>
#include <numeric>
#include <utility>

#include "backend/cpu/grouped.h"
#include "backend/cpu/product.h"
#include "backend/cpu/winograd.h"
#include "base/machine.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/kernels/convolution.cpp"
#include <hwy/foreach_target.h>
// The headers below are compiled once per instruction set.
#include "backend/cpu/kernels/lanes-inl.h"

// Highway gives a better instruction set a lower number.
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
#include "backend/cpu/kernels/grouped-inl.h"
#include "backend/cpu/kernels/patches-inl.h"
#include "backend/cpu/kernels/product-inl.h"
#include "backend/cpu/kernels/small_product-inl.h"
#include "backend/cpu/kernels/winograd_filters-inl.h"
#include "backend/cpu/kernels/winograd_tiles-inl.h"
#else
// A dispatch table needs a function for every instruction set.
namespace residua::cpu::HWY_NAMESPACE {

bool has_wide_x86_vectors() { return false; }
bool can_skip_zeros() { return false; }

[[noreturn]] void never_chosen() { HWY_ABORT("Our convolutions need AVX2."); }
Index panel_width() { never_chosen(); }
bool multiply_if_small(const Product& /*p*/, ReadAhead& /*ahead*/) { never_chosen(); }
void multiply_blocks(const Product& /*p*/, ReadAhead& /*ahead*/) { never_chosen(); }
void pack_panels(PackArgs /*a*/, Range /*pieces*/) { never_chosen(); }
void transpose_strip(const float* /*from*/, Index /*from_stride*/, Index /*columns*/, float* /*to*/,
                     Index /*to_stride*/) {
  never_chosen();
}
void gather_patches(PatchArgs /*a*/, Range /*pixels*/, float* /*patches*/) { never_chosen(); }
void sum_patches_into_x(PatchArgs /*a*/, Range /*lines*/, const float* /*patches*/,
                        Index /*first*/) {
  never_chosen();
}
void transform_inputs(const winograd::Band& /*band*/) { never_chosen(); }
void transform_as_outputs(const winograd::Band& /*band*/) { never_chosen(); }
void restore_outputs(const winograd::Band& /*band*/) { never_chosen(); }
void transform_filters(const winograd::FilterArgs& /*a*/, Range /*consumed*/, Range /*pieces*/) {
  never_chosen();
}
void restore_filter_gradients(winograd::FilterGradientArgs /*a*/, Range /*all*/) { never_chosen(); }
void convolve(const grouped::Line& /*line*/, const float* /*w*/, float* /*y*/) { never_chosen(); }
void correlate(const grouped::Line& /*line*/, const float* /*x*/, float* /*dw*/) { never_chosen(); }

}  // namespace residua::cpu::HWY_NAMESPACE
#endif

#if HWY_ONCE
namespace residua::cpu {

RESIDUA_DISPATCH(bool, has_wide_x86_vectors, (), ())
RESIDUA_DISPATCH(bool, can_skip_zeros, (), ())
RESIDUA_DISPATCH(Index, panel_width, (), ())

HWY_EXPORT(multiply_if_small);
HWY_EXPORT(multiply_blocks);
void multiply_blocks(const Product& product, ReadAhead& ahead) {
  if (product.columns <= 32 && HWY_DYNAMIC_DISPATCH(multiply_if_small)(product, ahead)) return;
  HWY_DYNAMIC_DISPATCH(multiply_blocks)(product, ahead);
}

RESIDUA_DISPATCH(void, pack_panels, (const PackArgs& args, Range pieces), (args, pieces))
RESIDUA_DISPATCH(void, transpose_strip,
                 (const float* from, Index from_stride, Index columns, float* to, Index to_stride),
                 (from, from_stride, columns, to, to_stride))
RESIDUA_DISPATCH(void, gather_patches, (const PatchArgs& args, Range pixels, float* patches),
                 (args, pixels, patches))
RESIDUA_DISPATCH(void, sum_patches_into_x,
                 (const PatchArgs& args, Range lines, const float* patches, Index first),
                 (args, lines, patches, first))

namespace winograd {
RESIDUA_DISPATCH(void, transform_inputs, (const Band& band), (band))
RESIDUA_DISPATCH(void, transform_as_outputs, (const Band& band), (band))
RESIDUA_DISPATCH(void, restore_outputs, (const Band& band), (band))
RESIDUA_DISPATCH(void, transform_filters, (const FilterArgs& args, Range consumed, Range pieces),
                 (args, consumed, pieces))
RESIDUA_DISPATCH(void, restore_filter_gradients, (const FilterGradientArgs& args, Range outputs),
                 (args, outputs))
}  // namespace winograd

namespace grouped {
RESIDUA_DISPATCH(void, convolve, (const Line& line, const float* filter, float* result),
                 (line, filter, result))
RESIDUA_DISPATCH(void, correlate, (const Line& line, const float* values, float* sums),
                 (line, values, sums))
}  // namespace grouped

}  // namespace residua::cpu
#endif
