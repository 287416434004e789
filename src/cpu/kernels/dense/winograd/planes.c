#include "cpu/kernels/dense/winograd/planes.h"

#include "cpu/kernels/dense/tile.h"

enum {
  MAX_HEIGHT = 16,
  // Summing in blocks keeps a long sum accurate, and a block of `b` in the first-level cache.
  BLOCK_TERMS = 128,
};

// What a column of register tiles shares.
typedef struct {
  const float* b;
  int64_t terms;
  int64_t strip_step;  // in `a`
  bool accumulate;
  uintptr_t fetched;  // an address that moves on by `fetch_step` with each term
  int64_t fetch_step;
} pass_t;

// `height` rows by `width` vectors. Both are constants, so the sums live in registers.
ALWAYS_INLINE void multiply_tile(pass_t* pass, const float* a, float* c, const int height,
                                 const int width, const bool transposed) {
  const int64_t row_step = transposed ? 1 : LEFT_STRIP;
  const int64_t term_step = transposed ? LEFT_STRIP : 1;
  vfloat sums[MAX_HEIGHT][RIGHT_VECTORS];
  UNROLL for (int i = 0; i < height; i++) {
    UNROLL for (int j = 0; j < width; j++) sums[i][j] = vsplat(0);
  }
  const float* b = pass->b;
  uintptr_t fetched = pass->fetched;
  const int64_t fetch_step = pass->fetch_step;
  int64_t left = pass->terms;
  do {
    int64_t terms = transposed ? left : brisk_min(left, LEFT_STRIP);
    const float* factors = a;
    const float* end = b + terms * width * LANES;
    do {
      vfloat row[RIGHT_VECTORS];
      UNROLL for (int64_t j = 0; j < width; j++) row[j] = vload(b + j * LANES);
      UNROLL for (int i = 0; i < height; i++) {
        vfloat factor = vsplat(factors[i * row_step]);
        UNROLL for (int j = 0; j < width; j++) sums[i][j] = vfma(factor, row[j], sums[i][j]);
      }
      // A tile one vector wide has no load to spare.
      // NOLINTNEXTLINE(performance-no-int-to-ptr): the address may lie past the end
      if (width > 1) __builtin_prefetch((const void*)fetched, 0, TO_SECOND_LEVEL);
      fetched += fetch_step;
      factors += term_step;
      b += width * LANES;
    } while (b != end);
    a += pass->strip_step;
    left -= terms;
  } while (left > 0);
  if (width > 1) pass->fetched = fetched;

  if (pass->accumulate) {
    UNROLL for (int64_t i = 0; i < height; i++) {
      UNROLL for (int j = 0; j < width; j++) sums[i][j] += vload(c + (i * width + j) * LANES);
    }
  }
  UNROLL for (int64_t i = 0; i < height; i++) {
    UNROLL for (int j = 0; j < width; j++) vstore(c + (i * width + j) * LANES, sums[i][j]);
  }
}

typedef void tile_fn(pass_t* pass, const float* a, float* c);

#define DEFINE_TILES(height, width)                                                   \
  static void plain_##height##x##width(pass_t* pass, const float* a, float* c) {      \
    multiply_tile(pass, a, c, height, width, false);                                  \
  }                                                                                   \
  static void transposed_##height##x##width(pass_t* pass, const float* a, float* c) { \
    multiply_tile(pass, a, c, height, width, true);                                   \
  }
#define LIST_TILES(height, width) \
  [(width) - 1][(height) - 1] = {plain_##height##x##width, transposed_##height##x##width},

#define UP_TO_6(X, width) X(1, width) X(2, width) X(3, width) X(4, width) X(5, width) X(6, width)
#define UP_TO_8(X, width) UP_TO_6(X, width) X(7, width) X(8, width)
#define UP_TO_12(X, width) UP_TO_8(X, width) X(9, width) X(10, width) X(11, width) X(12, width)
#define UP_TO_16(X, width) UP_TO_12(X, width) X(13, width) X(14, width) X(15, width) X(16, width)
#if VECTOR_REGISTERS == 32
#define ALL_TILES(X) UP_TO_16(X, 1) UP_TO_12(X, 2) UP_TO_8(X, 3) UP_TO_6(X, 4)
static const int64_t TALLEST[RIGHT_VECTORS] = {16, 12, 8, 6};
#else
#define ALL_TILES(X) UP_TO_12(X, 1) UP_TO_6(X, 2)
static const int64_t TALLEST[RIGHT_VECTORS] = {12, 6};
#endif

ALL_TILES(DEFINE_TILES)
static tile_fn* const TILES[RIGHT_VECTORS][MAX_HEIGHT][2] = {ALL_TILES(LIST_TILES)};

ALWAYS_INLINE void multiply_rows(const plane_product_t* product, pass_t* pass, const float* a,
                                 float* c, int64_t rows, int64_t width, const bool transposed) {
  for (int64_t height = 0; rows > 0; rows -= height) {
    height = next_block(rows, TALLEST[width - 1], 1);
    if (product->lookahead) look_ahead(product->lookahead, pass->terms * height * width);
    TILES[width - 1][height - 1][transposed](pass, a, c);
    a += height * (transposed ? 1 : LEFT_STRIP);
    c += height * width * LANES;
  }
}

ALWAYS_INLINE void multiply_strip(const plane_product_t* product, pass_t* pass, const float* a,
                                  const float* b, float* c, int64_t width) {
  int64_t rows = product->c.rows;
  int64_t terms = product->b.rows;
  pass->accumulate = product->accumulate;
  if (product->a_transposed) {
    pass->b = b;
    pass->terms = terms;
    for (int64_t i = 0; i < rows; i += LEFT_STRIP) {
      multiply_rows(product, pass, a + i * terms, c + i * width * LANES,
                    brisk_min(rows - i, LEFT_STRIP), width, true);
    }
    return;
  }
  for (int64_t k = 0; k < terms; k += pass->terms) {
    pass->b = b + k * width * LANES;
    pass->terms = next_block(terms - k, BLOCK_TERMS, LEFT_STRIP);
    multiply_rows(product, pass, a + k * rows, c, rows, width, false);
    pass->accumulate = true;
  }
}

// The bytes for each term of each register tile that bring in a plane while another is multiplied.
static int64_t fetch_step(const plane_product_t* product) {
  if (!product->far) return 0;
  int64_t rows = product->c.rows;
  int64_t tallest =
      TALLEST[brisk_min(brisk_ceil_div(product->c.columns, LANES), RIGHT_VECTORS) - 1];
  int64_t tiles = product->a_transposed
                      ? brisk_ceil_div(rows, LEFT_STRIP) * brisk_ceil_div(LEFT_STRIP, tallest)
                      : brisk_ceil_div(rows, tallest);
  int64_t turns = tiles * brisk_ceil_div(product->c.columns, RIGHT_STRIP) * product->b.rows;
  return brisk_ceil_div(product->far->rows * product->far->columns * (int64_t)sizeof(float), turns);
}

void multiply_planes(const plane_product_t* product) {
  const planes_t* far = product->far ? product->far : &product->b;
  pass_t pass = {.strip_step = product->a.rows * LEFT_STRIP, .fetch_step = fetch_step(product)};
  int64_t vectors = brisk_ceil_div(product->c.columns, LANES);
  for (int64_t plane = 0; plane < product->planes; plane++) {
    const float* a = product->a.data + plane * product->a.pitch;
    const float* b = product->b.data + plane * product->b.pitch;
    float* c = product->c.data + plane * product->c.pitch;
    pass.fetched = (uintptr_t)far->data + (plane + 1) * far->pitch * sizeof(float);
    for (int64_t j = 0; j < vectors; j += RIGHT_VECTORS) {
      multiply_strip(product, &pass, a, b + j * LANES * product->b.rows,
                     c + j * LANES * product->c.rows, brisk_min(vectors - j, RIGHT_VECTORS));
    }
  }
}
