// Keeps NaNs and infinities out of a running sum of planes, where one would spoil every tap.
#ifndef BRISK_CPU_KERNELS_DENSE_WINOGRAD_NON_FINITE_H_
#define BRISK_CPU_KERNELS_DENSE_WINOGRAD_NON_FINITE_H_

#include "cpu/kernels/dense/winograd/planes.h"
#include "cpu/kernels/dense/winograd/tiling.h"

#define is_finite_block ISA_SYMBOL(brisk_winograd_is_finite_block)
#define add_tiles_plainly ISA_SYMBOL(brisk_winograd_add_tiles_plainly)

// Whether the pixels behind these transformed tiles are all finite.
bool is_finite_block(const tiling_t* tiling, const planes_t* inputs, const planes_t* gradients);

// Some channels of the tensors of a filter's gradient, each from its first one on.
typedef struct {
  const float* input;
  const float* output_grad;
  float* filter_grad;
  int64_t depth;
  int64_t columns;
} channels_t;

// Adds the tiles' part of the filter's gradient by direct arithmetic, slowly.
void add_tiles_plainly(const tiling_t* tiling, range_t tiles, const channels_t* channels);

#endif  // BRISK_CPU_KERNELS_DENSE_WINOGRAD_NON_FINITE_H_
