#include "cpu/kernels/dense/tile.h"

#include "base/integers.h"

// The sums start from zero and meet `c` only here, which is what keeps a long sum accurate.
ALWAYS_INLINE void store_tile(const panel_t* panel, const offsets_t* rows, const int height,
                              const int width, vfloat sums[TILE_MAX_ROWS][PANEL_VECTORS],
                              const int last_lanes) {
  float* c = panel->c;
  const bool accumulate = panel->accumulate;
  UNROLL for (int i = 0; i < height; i++) {
    float* target = c + rows[i].other;
    UNROLL for (int j = 0; j < width; j++, target += LANES) {
      int lanes = j == width - 1 ? last_lanes : LANES;
      vfloat sum = sums[i][j];
      if (accumulate) sum += vload_up_to(target, lanes);
      vstore_up_to(target, sum, lanes);
    }
  }
}

// `height` rows by `width` vectors. Both are constants, so the sums live in registers.
ALWAYS_INLINE void multiply_tile(const panel_t* panel, const offsets_t* rows, const int height,
                                 const int width) {
  const float* a[TILE_MAX_ROWS];
  vfloat sums[TILE_MAX_ROWS][PANEL_VECTORS];
  UNROLL for (int i = 0; i < height; i++) {
    a[i] = panel->a + rows[i].a;
    UNROLL for (int j = 0; j < width; j++) sums[i][j] = vsplat(0);
  }
  const offsets_t* end = panel->terms + panel->term_count;
  for (const offsets_t* term = panel->terms; term != end; term++) {
    vfloat b[PANEL_VECTORS];
    UNROLL for (int64_t j = 0; j < width; j++) b[j] = vload(panel->b + term->other + j * LANES);
    UNROLL for (int i = 0; i < height; i++) {
      vfloat factor = vsplat(a[i][term->a]);
      UNROLL for (int j = 0; j < width; j++) sums[i][j] = vfma(factor, b[j], sums[i][j]);
    }
  }
  store_tile(panel, rows, height, width, sums, (int)panel->columns - (width - 1) * LANES);
}

ALWAYS_INLINE void multiply_tiles(const panel_t* panel, const int width) {
  const int height = (int)brisk_min(TILE_SUMS / width, TILE_MAX_ROWS);
  const offsets_t* rows = panel->rows;
  int64_t left = panel->row_count;
  for (; left >= height; left -= height, rows += height) multiply_tile(panel, rows, height, width);
  if (left & 4) multiply_tile(panel, rows, 4, width);
  if (left & 2) multiply_tile(panel, rows + (left & 4), 2, width);
  if (left & 1) multiply_tile(panel, rows + (left & 6), 1, width);
}

void multiply_panel(const panel_t* panel) {
  int64_t width = brisk_ceil_div(panel->columns, LANES);
  if (width == 1) {
    multiply_tiles(panel, 1);
  } else if (width == 2 || PANEL_VECTORS == 2) {
    multiply_tiles(panel, 2);
  } else if (width == 3) {
    multiply_tiles(panel, 3);
  } else {
    multiply_tiles(panel, 4);
  }
}
