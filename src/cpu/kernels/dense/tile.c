#include "cpu/kernels/dense/tile.h"

// The sums start from zero and meet `c` only here, which is what keeps a long sum accurate.
ALWAYS_INLINE void store_tile(const panel_t* panel, const offsets_t* rows, const int height,
                              const int width, vfloat sums[TILE_MAX_ROWS][PANEL_VECTORS]) {
  float* c = panel->c;
  const int64_t last = width - 1;
  const int lanes = (int)(panel->columns - last * LANES);
  if (panel->accumulate) {
    UNROLL for (int i = 0; i < height; i++) {
      const float* row = c + rows[i].other;
      UNROLL for (int64_t j = 0; j < last; j++) sums[i][j] += vload(row + j * LANES);
      sums[i][last] += vload_up_to(row + last * LANES, lanes);
    }
  }
  UNROLL for (int i = 0; i < height; i++) {
    float* row = c + rows[i].other;
    UNROLL for (int64_t j = 0; j < last; j++) vstore(row + j * LANES, sums[i][j]);
    vstore_up_to(row + last * LANES, sums[i][last], lanes);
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
  store_tile(panel, rows, height, width, sums);
}

// Each shape is a function of its own, which keeps all else out of its loop's registers.
typedef void tile_fn(const panel_t* panel, const offsets_t* rows);

#define DEFINE_TILE(height, width)                                                   \
  static void tile_##height##x##width(const panel_t* panel, const offsets_t* rows) { \
    multiply_tile(panel, rows, height, width);                                       \
  }
#define LIST_TILE(height, width) [(width) - 1][(height) - 1] = tile_##height##x##width,

#define SIX_HEIGHTS(X, width) \
  X(1, width) X(2, width) X(3, width) X(4, width) X(5, width) X(6, width)
#define EIGHT_HEIGHTS(X, width) SIX_HEIGHTS(X, width) X(7, width) X(8, width)
#if VECTOR_REGISTERS == 32
#define ALL_TILES(X) EIGHT_HEIGHTS(X, 1) EIGHT_HEIGHTS(X, 2) EIGHT_HEIGHTS(X, 3) SIX_HEIGHTS(X, 4)
#else
#define ALL_TILES(X) EIGHT_HEIGHTS(X, 1) SIX_HEIGHTS(X, 2)
#endif

ALL_TILES(DEFINE_TILE)
static tile_fn* const TILES[PANEL_VECTORS][TILE_MAX_ROWS] = {ALL_TILES(LIST_TILE)};

// A tile touches `c` only when its sums are done, which leaves the time to fetch it. GCC would
// drop a call to a function that only prefetches.
ALWAYS_INLINE void fetch_result(const panel_t* panel, const offsets_t* rows, int64_t height) {
  for (int64_t i = 0; i < height; i++) {
    const float* row = panel->c + rows[i].other;
    UNROLL for (int64_t j = 0; j < PANEL_COLUMNS; j += LINE_FLOATS) {
      if (j < panel->columns) __builtin_prefetch(row + j);
    }
    __builtin_prefetch(row + panel->columns - 1);
  }
}

void multiply_panel(const panel_t* panel) {
  int64_t width = brisk_ceil_div(panel->columns, LANES);
  int64_t tallest = width < PANEL_VECTORS ? TILE_MAX_ROWS : TILE_SUMS / PANEL_VECTORS;
  const offsets_t* rows = panel->rows;
  for (int64_t left = panel->row_count; left > 0;) {
    int64_t height = next_block(left, tallest, 1);
    if (panel->lookahead) look_ahead(panel->lookahead, panel->term_count * height * width);
    if (panel->fetches_result) fetch_result(panel, rows, height);
    TILES[width - 1][height - 1](panel, rows);
    rows += height;
    left -= height;
  }
}
