// Convolution and its input's gradient. A task takes a block of tiles all the way: to planes,
// through the products, and back.
//
// A small filter is transformed first, and the tasks share it. A large one would have to come from
// main memory at four times its size, so each task transforms it again, a piece at a time.
#include <stdatomic.h>

#include "cpu/kernels/dense/winograd/filters.h"
#include "cpu/kernels/dense/winograd/images.h"
#include "cpu/kernels/dense/winograd/winograd.h"

enum {
  BLOCK_TILES = 48,
  MIN_BLOCK_TILES = 6,
  MIN_TASK_COLUMNS = 64,  // with fewer, a task spends too long on its transform of the source
  MAX_SHARED_FLOATS = 3 * 1024 * 1024,
  // A block must be large to repay its own transform of the filter. Its products for one piece, and
  // the piece, should still fit the second-level cache.
  PIECEWISE_BLOCK_TILES = 144,
  PIECE_ROWS = 64,
  PIECE_COLUMNS = 32,
};

typedef struct {
  tiling_t tiling;
  direction_t direction;
  bool shares_filter;
  int64_t blocks;
  int64_t column_parts;
  int64_t column_unit;
  int64_t task_floats;  // of scratch, for each thread
  int64_t shared_floats;
} plan_t;

typedef struct {
  plan_t plan;
  const float* source;
  const float* filter;
  float* target;
  float* scratch;
  planes_t shared;
  _Atomic bool is_finite;
} conv_t;

static int64_t transformed_floats(const tiling_t* tiling) {
  return tiling->planes * plane_pitch(tiling->depth, tiling->columns);
}

static int64_t task_floats(const plan_t* plan) {
  const tiling_t* tiling = &plan->tiling;
  int64_t tiles = brisk_ceil_div(tiling->tiles, plan->blocks);
  if (plan->shares_filter) {
    return (tiling->planes + 1) * plane_pitch(tiles, brisk_max(tiling->depth, tiling->columns));
  }
  return tiling->planes * (plane_pitch(tiles, tiling->depth) + plane_pitch(tiles, PIECE_COLUMNS) +
                           plane_pitch(PIECE_ROWS, PIECE_COLUMNS));
}

static plan_t plan_conv(winograd_t conv, int threads) {
  plan_t plan = {.tiling = tiling_of(&conv.problem->geometry, conv.direction, conv.size),
                 .direction = conv.direction};
  const tiling_t* tiling = &plan.tiling;
  bool is_prepared = conv.problem->repetition == BRISK_SAME_B;
  plan.shares_filter = is_prepared || transformed_floats(tiling) <= MAX_SHARED_FLOATS;
  plan.shared_floats = plan.shares_filter && !is_prepared ? transformed_floats(tiling) : 0;
  plan.column_unit = plan.shares_filter ? RIGHT_STRIP : PIECE_COLUMNS;

  // Threads that would have no block take some of the columns, and then the blocks shrink.
  int64_t wanted = brisk_min(tasks_wanted(product_cost(tiling, tiling->tiles), threads), threads);
  int64_t blocks =
      brisk_ceil_div(tiling->tiles, plan.shares_filter ? BLOCK_TILES : PIECEWISE_BLOCK_TILES);
  plan.column_parts =
      brisk_clamp(wanted / blocks, 1, brisk_ceil_div(tiling->columns, MIN_TASK_COLUMNS));
  plan.blocks = brisk_min(brisk_round_up(blocks, wanted / plan.column_parts),
                          brisk_ceil_div(tiling->tiles, MIN_BLOCK_TILES));
  plan.task_floats = padding_floats(tiling) + task_floats(&plan);
  return plan;
}

static bool convolve_with_shared_filter(const conv_t* job, range_t tiles, range_t columns,
                                        const float* padding, float* scratch) {
  const tiling_t* tiling = &job->plan.tiling;
  // Each plane of products replaces the plane of inputs that was read just before.
  int64_t pitch = plane_pitch(tiles.count, brisk_max(tiling->depth, columns.count));
  plane_product_t product = {
      .planes = tiling->planes,
      .a = {scratch + pitch, pitch, tiles.count, tiling->depth},
      .b = columns_of(job->shared, columns.first, columns.count),
      .c = {scratch, pitch, tiles.count, columns.count},
  };
  if (transformed_floats(tiling) > CACHE_FLOATS) product.far = &product.b;
  lookahead_t lookahead;
  if (is_worth_fetching(tiling) && job->plan.column_parts == 1) {
    lookahead = tiles_ahead(tiling, tiles, job->source, job->target, false);
    product.lookahead = &lookahead;
  }
  transform_source(tiling, tiles.first, job->source, padding, &product.a);
  multiply_planes(&product);
  return restore_target(tiling, tiles.first, &product.c, job->target + columns.first);
}

static bool convolve_piece_by_piece(const conv_t* job, range_t tiles, range_t columns,
                                    const float* padding, float* scratch) {
  const tiling_t* tiling = &job->plan.tiling;
  direction_t direction = job->plan.direction;
  planes_t inputs = planes_at(scratch, tiles.count, tiling->depth);
  float* products = scratch + tiling->planes * inputs.pitch;
  float* piece = products + tiling->planes * plane_pitch(tiles.count, PIECE_COLUMNS);
  transform_source(tiling, tiles.first, job->source, padding, &inputs);

  bool is_finite = true;
  int64_t end = columns.first + columns.count;
  for (int64_t j = columns.first; j < end; j += PIECE_COLUMNS) {
    plane_product_t product = {
        .planes = tiling->planes,
        .c = planes_at(products, tiles.count, brisk_min(end - j, PIECE_COLUMNS)),
    };
    product.far = &product.a;
    for (int64_t i = 0; i < tiling->depth; i += PIECE_ROWS) {
      int64_t rows = brisk_min(tiling->depth - i, PIECE_ROWS);
      product.a = columns_of(inputs, i, rows);
      product.b = planes_at(piece, rows, product.c.columns);
      product.accumulate = i > 0;
      transform_filter(tiling, direction, job->filter + filter_offset(tiling, direction, i, j),
                       (range_t){0, rows}, &product.b);
      multiply_planes(&product);
    }
    is_finite &= restore_target(tiling, tiles.first, &product.c, job->target + j);
  }
  return is_finite;
}

static void conv_task(void* context, int64_t task, int thread) {
  conv_t* job = context;
  const plan_t* plan = &job->plan;
  const tiling_t* tiling = &plan->tiling;
  range_t tiles = take_share(&task, tiling->tiles, 1, plan->blocks);
  range_t columns = share_of(tiling->columns, plan->column_unit, plan->column_parts, task);
  float* padding = job->scratch + thread * plan->task_floats;
  memset(padding, 0, padding_floats(tiling) * sizeof(float));
  float* scratch = padding + padding_floats(tiling);
  bool is_finite = plan->shares_filter
                       ? convolve_with_shared_filter(job, tiles, columns, padding, scratch)
                       : convolve_piece_by_piece(job, tiles, columns, padding, scratch);
  if (!is_finite) atomic_store(&job->is_finite, false);
}

typedef struct {
  const tiling_t* tiling;
  direction_t direction;
  const float* filter;
  planes_t planes;
  int64_t tasks;
} sharing_t;

static void share_task(void* context, int64_t task, int thread) {
  (void)thread;
  const sharing_t* job = context;
  range_t rows = share_of(job->tiling->depth, LANES, job->tasks, task);
  transform_filter(job->tiling, job->direction, job->filter, rows, &job->planes);
}

static void share_filter(const tiling_t* tiling, direction_t direction, const float* filter,
                         float* transformed, brisk_pool_t* pool) {
  int64_t cost = transformed_floats(tiling) / LANES * MEMORY_COST;
  int64_t tasks =
      brisk_min(tasks_wanted(cost, brisk_pool_threads(pool)), brisk_ceil_div(tiling->depth, LANES));
  sharing_t job = {tiling, direction, filter,
                   planes_at(transformed, tiling->depth, tiling->columns), tasks};
  brisk_pool_run(pool, tasks, share_task, &job);
}

size_t winograd_conv_scratch(winograd_t conv, int threads) {
  plan_t plan = plan_conv(conv, threads);
  return (plan.shared_floats + threads * plan.task_floats) * sizeof(float);
}

bool winograd_conv_run(winograd_t conv, const float* source, const float* filter, float* target,
                       const brisk_workspace_t* workspace) {
  plan_t plan = plan_conv(conv, brisk_pool_threads(workspace->pool));
  float* scratch = workspace->scratch;
  float* shared = plan.shared_floats ? scratch : (float*)workspace->prepared;
  if (plan.shared_floats)
    share_filter(&plan.tiling, conv.direction, filter, shared, workspace->pool);
  conv_t job = {plan,
                source,
                filter,
                target,
                scratch + plan.shared_floats,
                planes_at(shared, plan.tiling.depth, plan.tiling.columns),
                true};
  brisk_pool_run(workspace->pool, plan.blocks * plan.column_parts, conv_task, &job);
  return atomic_load(&job.is_finite);
}

size_t winograd_prepared_bytes(winograd_t conv) {
  tiling_t tiling = tiling_of(&conv.problem->geometry, conv.direction, conv.size);
  int64_t floats = transformed_floats(&tiling);
  return floats <= MAX_SHARED_FLOATS ? floats * sizeof(float) : 0;
}

void winograd_prepare(winograd_t conv, const float* filter, void* prepared, brisk_pool_t* pool) {
  tiling_t tiling = tiling_of(&conv.problem->geometry, conv.direction, conv.size);
  share_filter(&tiling, conv.direction, filter, prepared, pool);
}
