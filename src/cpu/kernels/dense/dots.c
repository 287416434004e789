#include "cpu/kernels/dense/dots.h"

#include "base/integers.h"

enum { DOTS_AT_ONCE = 4, DOT_BLOCK_TERMS = BLOCK_TERMS * LANES };

ALWAYS_INLINE void dot_tile(const product_t* product, int64_t column, const int count) {
  const int64_t step = product->b_column_step;
  const float* a = product->a;
  const float* b = product->b + column * step;
  vfloat totals[DOTS_AT_ONCE] = {0};
  for (int64_t first = 0; first < product->terms.size; first += DOT_BLOCK_TERMS) {
    int64_t end = brisk_min(first + DOT_BLOCK_TERMS, product->terms.size);
    vfloat sums[DOTS_AT_ONCE] = {0};
    for (int64_t k = first; k < end; k += LANES) {
      int lanes = (int)brisk_min(end - k, LANES);
      vfloat factor = vload_up_to(a + k, lanes);
      UNROLL for (int j = 0; j < count; j++) {
        sums[j] = vfma(factor, vload_up_to(b + j * step + k, lanes), sums[j]);
      }
    }
    UNROLL for (int j = 0; j < count; j++) totals[j] += sums[j];
  }
  for (int j = 0; j < count; j++) {
    float total = product->accumulate ? product->c[column + j] : 0;
    for (int lane = 0; lane < LANES; lane++) total += totals[j][lane];
    product->c[column + j] = total;
  }
}

void multiply_dots(const product_t* product) {
  int64_t j = 0;
  for (; j + DOTS_AT_ONCE <= product->columns; j += DOTS_AT_ONCE)
    dot_tile(product, j, DOTS_AT_ONCE);
  for (; j < product->columns; j++) dot_tile(product, j, 1);
}
