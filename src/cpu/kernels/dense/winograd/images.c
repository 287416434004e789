#include "cpu/kernels/dense/winograd/images.h"

// The pixels that one tile reads. Those of its columns that lie in the tensor have their bit set in
// `inside`, and each row points at the first of them.
typedef struct {
  const float* rows[MAX_POINTS];
  unsigned inside;
  int64_t step;
} patch_t;

// The part of a tensor that the convolution reads.
typedef struct {
  const float* data;
  int64_t height;
  int64_t width;
  int64_t used_height;
  int64_t used_width;
  int64_t channels;
  int64_t top;
  int64_t left;
} view_t;

static view_t source_view(const tiling_t* tiling, const float* source) {
  const tiled_axis_t* y = &tiling->y;
  const tiled_axis_t* x = &tiling->x;
  return (view_t){source,
                  y->source,
                  x->source,
                  brisk_min(y->source, y->target + TAPS - 1 - y->low),
                  brisk_min(x->source, x->target + TAPS - 1 - x->low),
                  tiling->depth,
                  y->low,
                  x->low};
}

static view_t target_view(const tiling_t* tiling, const float* target) {
  int64_t height = tiling->y.target;
  int64_t width = tiling->x.target;
  return (view_t){target, height, width, height, width, tiling->columns, 0, 0};
}

ALWAYS_INLINE patch_t patch_at(const int side, const view_t* view, corner_t at,
                               const float* padding) {
  int64_t y = at.y - view->top;
  int64_t x = at.x - view->left;
  int64_t first = brisk_clamp(-x, 0, side);
  int64_t end = brisk_clamp(view->used_width - x, first, side);
  patch_t patch = {.inside = (1U << end) - (1U << first), .step = view->channels};
  int64_t offset = ((at.image * view->height + y) * view->width + x + first) * view->channels;
  uint64_t height = patch.inside ? brisk_max(view->used_height, 0) : 0;
  UNROLL for (int i = 0; i < side; i++) {
    patch.rows[i] = (uint64_t)(y + i) < height ? view->data + offset : padding;
    offset += view->width * view->channels;
  }
  return patch;
}

ALWAYS_INLINE void to_points(const int size, const bool is_source, const vfloat* line, vfloat* p) {
  if (is_source) {
    inputs_to_points(size, line, p);
  } else {
    outputs_to_points(size, line, p);
  }
}

ALWAYS_INLINE void transform_vector(const int size, const bool is_source, const patch_t* patch,
                                    int64_t channel, const bool is_whole, int lanes, float* to,
                                    int64_t pitch) {
  const int points = points_of(size);
  const int side = is_source ? points : size;
  vfloat columns[MAX_POINTS][MAX_POINTS];
  vfloat line[MAX_POINTS];
  UNROLL for (int j = 0; j < side; j++) {
    if (__builtin_expect(patch->inside >> j & 1, 1)) {
      UNROLL for (int i = 0; i < side; i++) {
        const float* from = patch->rows[i] + channel;
        line[i] = is_whole ? vload(from) : vload_first(from, lanes);
      }
      to_points(size, is_source, line, columns[j]);
      channel += patch->step;
    } else {
      UNROLL for (int i = 0; i < points; i++) columns[j][i] = vsplat(0);
    }
  }
  UNROLL for (int i = 0; i < points; i++) {
    vfloat row[MAX_POINTS];
    UNROLL for (int j = 0; j < side; j++) line[j] = columns[j][i];
    to_points(size, is_source, line, row);
    UNROLL for (int j = 0; j < points; j++, to += pitch) vstore(to, row[j]);
  }
}

ALWAYS_INLINE void transform_block(const int size, const bool is_source, const tiling_t* tiling,
                                   int64_t first, view_t view, const float* padding,
                                   planes_t planes) {
  corner_t at = corner_of(tiling, first);
  for (int64_t tile = 0; tile < planes.rows; tile++, at = next_corner(tiling, at)) {
    patch_t patch = patch_at(is_source ? points_of(size) : size, &view, at, padding);
    for (int64_t j = 0; j < planes.columns; j += LANES) {
      float* to = is_source ? left_element(&planes, tile, j) : right_element(&planes, tile, j);
      int64_t lanes = planes.columns - j;
      if (lanes >= LANES) {
        transform_vector(size, is_source, &patch, j, true, LANES, to, planes.pitch);
      } else {
        transform_vector(size, is_source, &patch, j, false, (int)lanes, to, planes.pitch);
      }
    }
  }
}

void transform_source(const tiling_t* tiling, int64_t first, const float* source,
                      const float* padding, const planes_t* planes) {
  view_t view = source_view(tiling, source);
  WITH_CONSTANT_SIZE(transform_block, tiling->size, true, tiling, first, view, padding, *planes);
}

void transform_target(const tiling_t* tiling, int64_t first, const float* target,
                      const float* padding, const planes_t* planes) {
  view_t view = target_view(tiling, target);
  WITH_CONSTANT_SIZE(transform_block, tiling->size, false, tiling, first, view, padding, *planes);
}

// The part of a tile that lies in the target.
typedef struct {
  int64_t height;
  int64_t width;
  int64_t row_step;
  int64_t step;
} extent_t;

// Returns the sum of what it stores, which is finite only if all of that is.
ALWAYS_INLINE vfloat restore_vector(const int size, const float* from, int64_t pitch,
                                    const extent_t* extent, const bool is_whole, int lanes,
                                    float* to) {
  const int points = points_of(size);
  vfloat rows[MAX_POINTS][MAX_SIZE];
  vfloat line[MAX_POINTS];
  UNROLL for (int i = 0; i < points; i++) {
    UNROLL for (int j = 0; j < points; j++, from += pitch) line[j] = vload(from);
    points_to_outputs(size, line, rows[i]);
  }
  vfloat total = vsplat(0);
  UNROLL for (int64_t j = 0; j < size; j++) {
    if (!is_whole && j >= extent->width) continue;
    vfloat column[MAX_SIZE];
    UNROLL for (int i = 0; i < points; i++) line[i] = rows[i][j];
    points_to_outputs(size, line, column);
    vfloat sum = column[0];
    UNROLL for (int64_t i = 0; i < size; i++) {
      if (!is_whole && i >= extent->height) continue;
      vstore_up_to(to + i * extent->row_step + j * extent->step, column[i], lanes);
      if (i > 0) sum += column[i];
    }
    total = j == 0 ? sum : total + sum;
  }
  return total;
}

ALWAYS_INLINE bool restore_block(const int size, const tiling_t* tiling, int64_t first,
                                 planes_t planes, float* target) {
  extent_t extent = {.row_step = tiling->x.target * tiling->columns, .step = tiling->columns};
  vfloat zeros = vsplat(0);
  corner_t at = corner_of(tiling, first);
  for (int64_t tile = 0; tile < planes.rows; tile++, at = next_corner(tiling, at)) {
    extent.height = tiling->y.target - at.y;
    extent.width = tiling->x.target - at.x;
    bool is_inside = extent.height >= size && extent.width >= size;
    float* to =
        target + (at.image * tiling->y.target + at.y) * extent.row_step + at.x * extent.step;
    for (int64_t j = 0; j < planes.columns; j += LANES) {
      const float* from = right_element(&planes, tile, j);
      int lanes = (int)brisk_min(planes.columns - j, LANES);
      vfloat total = is_inside && lanes == LANES
                         ? restore_vector(size, from, planes.pitch, &extent, true, LANES, to + j)
                         : restore_vector(size, from, planes.pitch, &extent, false, lanes, to + j);
      zeros = plus_times(zeros, 0, total);
    }
  }
  return is_finite_vector(zeros);
}

bool restore_target(const tiling_t* tiling, int64_t first, const planes_t* planes, float* target) {
  return WITH_CONSTANT_SIZE(restore_block, tiling->size, tiling, first, *planes, target);
}

// Gives each tile an equal stretch of the tensor. That is right to within a row of tiles, so the
// stream runs one row ahead.
static stream_t tile_stream(const tiling_t* tiling, const view_t* view, range_t tiles) {
  int64_t image_floats = view->height * view->width * view->channels;
  int64_t image_tiles = tiling->y.tiles * tiling->x.tiles;
  int64_t first = tiles.first + tiling->x.tiles;
  int64_t end = brisk_min(first + tiles.count, tiling->tiles) * image_floats / image_tiles;
  first = first * image_floats / image_tiles;
  if (first >= end) return (stream_t){0};
  return stream_of(view->data + first, 1, end - first, 0, product_cost(tiling, tiles.count));
}

lookahead_t tiles_ahead(const tiling_t* tiling, range_t block, const float* source,
                        const float* target, bool reads_target) {
  view_t views[] = {source_view(tiling, source), target_view(tiling, target)};
  range_t next = {block.first + block.count, block.count};
  return (lookahead_t){{tile_stream(tiling, &views[0], next),
                        tile_stream(tiling, &views[1], reads_target ? next : block)}};
}
