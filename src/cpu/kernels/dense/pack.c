#include "cpu/kernels/dense/pack.h"

#include "base/integers.h"

ALWAYS_INLINE void transpose_square(const float* source, int64_t column_step, int terms,
                                    int columns, float* packed, int64_t pitch) {
  vfloat square[LANES];
  UNROLL for (int j = 0; j < LANES; j++) {
    square[j] = j < columns ? vload_up_to(source + j * column_step, terms) : vsplat(0);
  }
  vtranspose(square);
  UNROLL for (int k = 0; k < LANES; k++) {
    if (k < terms) vstore(packed + k * pitch, square[k]);
  }
}

void pack_transposed(const float* source, int64_t column_step, int64_t terms, int64_t columns,
                     float* packed, int64_t pitch) {
  for (int64_t j = 0; j < columns; j += LANES) {
    for (int64_t k = 0; k < terms; k += LANES) {
      const float* from = source + j * column_step + k;
      float* to = packed + k * pitch + j;
      if (k + LANES <= terms && j + LANES <= columns) {
        transpose_square(from, column_step, LANES, LANES, to, pitch);
      } else {
        transpose_square(from, column_step, (int)brisk_min(terms - k, LANES),
                         (int)brisk_min(columns - j, LANES), to, pitch);
      }
    }
  }
}
