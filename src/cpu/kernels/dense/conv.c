// Convolution and its input's gradient, which differ only in direction. Each region is one product:
// its pixels are the rows, its taps times the source's channels are the terms, and the target's
// channels are the columns.
#include <stdalign.h>

#include "base/allocator.h"
#include "cpu/kernels/dense/channelwise.h"
#include "cpu/kernels/dense/depthwise.h"
#include "cpu/kernels/dense/kernels.h"
#include "cpu/kernels/dense/pack.h"
#include "cpu/kernels/dense/padding.h"
#include "cpu/kernels/dense/product.h"

enum {
  // Each box reads the whole filter, and its edges make small products, so it should be large.
  GOOD_BOX_PIXELS = 512,
  MIN_BOX_PIXELS = 32,
  MAX_TASK_COLUMNS = 256,
};

typedef struct {
  bool padding_gives_nans;
  alignas(BRISK_ALIGNMENT) float packed[];
} prepared_t;

typedef struct {
  grid_t grid;
  operand_t filter;
  int64_t column_parts;
  const float* source;
  const float* packed;
  float* target;
} conv_t;

// Each group is a matrix, with the source's channels as its depth and the target's as its columns.
static operand_t operand_of(const brisk_geometry_t* geometry, direction_t direction) {
  return (operand_t){
      .matrices = geometry->groups,
      .taps = tap_count(geometry),
      .depth = target_channels(geometry, opposite(direction)) / geometry->groups,
      .columns = target_channels(geometry, direction) / geometry->groups,
      .matrix_step = geometry->output_channels / geometry->groups,
      .tap_step = geometry->input_channels / geometry->groups * geometry->output_channels,
      .line_step = geometry->output_channels,
      .transposed = direction == BACKWARD,
  };
}

typedef struct {
  const conv_t* job;
  range_t columns;
  lookahead_t* lookahead;
} conv_task_t;

static void multiply_region(const void* context, const region_t* region) {
  const conv_task_t* task = context;
  const conv_t* job = task->job;
  const operand_t* filter = &job->filter;
  product_t product = {
      .rows = region->pixels,
      .terms = region->taps,
      .columns = task->columns.count,
      .b_layout = B_PACKED,
      .b_column_step = filter->taps * filter->depth,
      .lookahead = task->lookahead,
  };
  const float* b = job->packed + region->filter + task->columns.first * product.b_column_step;
  for (int64_t group = 0; group < filter->matrices; group++) {
    product.a = job->source + region->source + group * filter->depth;
    product.b = b + group * packed_matrix_floats(filter);
    product.c = job->target + region->target + group * filter->columns + task->columns.first;
    multiply(&product, NULL);
  }
}

static void conv_task(void* context, int64_t index, int thread) {
  (void)thread;
  const conv_t* job = context;
  const operand_t* filter = &job->filter;
  range_t columns = take_share(&index, filter->columns, PANEL_COLUMNS, job->column_parts);
  int64_t tap_cost = filter->matrices * filter->depth * brisk_ceil_div(filter->columns, LANES);
  lookahead_t lookahead = lookahead_after(&job->grid, index, job->source, job->target, tap_cost);
  conv_task_t task = {job, columns, job->column_parts == 1 ? &lookahead : NULL};
  int64_t pitch = packed_pitch(filter);
  visitor_t visitor = {nest_of(filter->depth, 1, pitch), filter->depth * pitch, multiply_region,
                       &task};
  visit_regions(&job->grid, index, &visitor);
}

static conv_t plan_conv(const brisk_geometry_t* geometry, direction_t direction, int threads) {
  conv_t job = {.filter = operand_of(geometry, direction)};
  const operand_t* filter = &job.filter;
  int64_t filter_vectors = filter->matrices * packed_matrix_floats(filter) / LANES;
  int64_t outputs = target_pixels(geometry, FORWARD);
  int64_t floats = outputs * geometry->output_channels +
                   target_pixels(geometry, BACKWARD) * geometry->input_channels;
  int64_t wanted = tasks_wanted(outputs * filter_vectors + floats / LANES * MEMORY_COST, threads);

  int64_t pixels = target_pixels(geometry, direction);
  int64_t boxes =
      brisk_clamp(pixels / GOOD_BOX_PIXELS, 1, brisk_max(wanted, floats / CACHE_FLOATS));
  int64_t panels = brisk_ceil_div(filter->columns, PANEL_COLUMNS);
  job.column_parts = brisk_max(brisk_min(brisk_ceil_div(wanted, boxes), panels),
                               brisk_ceil_div(filter->columns, MAX_TASK_COLUMNS));
  int64_t needed = brisk_ceil_div(brisk_min(wanted, 2 * (int64_t)threads), job.column_parts);
  boxes = brisk_max(boxes, brisk_min(needed, pixels / MIN_BOX_PIXELS));
  job.grid = grid_of(geometry, direction, boxes);
  return job;
}

static void convolve(const brisk_problem_t* problem, direction_t direction, const float* source,
                     const float* filter, float* target, const brisk_workspace_t* workspace) {
  const brisk_geometry_t* geometry = &problem->geometry;
  brisk_pool_t* pool = workspace->pool;
  if (fits_strips(geometry)) {
    convolve_strips(geometry, direction, source, filter, target, pool);
    return;
  }
  if (is_depthwise(geometry)) {
    reduction_t reduction = depthwise_reduction(geometry, direction);
    reduce_windows(reduction, geometry, direction, source, filter, target, pool);
    return;
  }
  conv_t job = plan_conv(geometry, direction, brisk_pool_threads(pool));
  job.source = source;
  job.target = target;
  if (problem->repetition == BRISK_SAME_B) {
    job.packed = ((const prepared_t*)workspace->prepared)->packed;
  } else {
    job.packed = workspace->scratch;
    pack_operand(&job.filter, filter, workspace->scratch, pool);
  }
  brisk_pool_run(pool, job.grid.boxes * job.column_parts, conv_task, &job);
}

static size_t packed_bytes(const brisk_geometry_t* geometry, direction_t direction) {
  if (is_depthwise(geometry)) return 0;
  operand_t filter = operand_of(geometry, direction);
  return filter.matrices * packed_matrix_floats(&filter) * sizeof(float);
}

size_t conv_scratch(const brisk_problem_t* problem, int threads) {
  (void)threads;
  return problem->repetition == BRISK_SAME_B ? 0 : packed_bytes(&problem->geometry, FORWARD);
}

void conv_run(const brisk_problem_t* problem, const float* a, const float* b, float* result,
              const brisk_workspace_t* workspace) {
  convolve(problem, FORWARD, a, b, result, workspace);
  const prepared_t* prepared = workspace->prepared;
  if (problem->repetition == BRISK_SAME_B && !prepared->padding_gives_nans) return;
  add_padding_to_output(&problem->geometry, b, result, workspace->pool);
}

size_t conv_prepared_bytes(const brisk_problem_t* problem) {
  return sizeof(prepared_t) + packed_bytes(&problem->geometry, FORWARD);
}

void conv_prepare(const brisk_problem_t* problem, const float* b, void* prepared,
                  brisk_pool_t* pool) {
  prepared_t* target = prepared;
  target->padding_gives_nans = padding_gives_nans(&problem->geometry, b, pool);
  if (is_depthwise(&problem->geometry)) return;
  operand_t filter = operand_of(&problem->geometry, FORWARD);
  pack_operand(&filter, b, target->packed, pool);
}

size_t conv_input_grad_scratch(const brisk_problem_t* problem, int threads) {
  (void)threads;
  return problem->repetition == BRISK_SAME_B ? 0 : packed_bytes(&problem->geometry, BACKWARD);
}

void conv_input_grad_run(const brisk_problem_t* problem, const float* a, const float* b,
                         float* result, const brisk_workspace_t* workspace) {
  convolve(problem, BACKWARD, a, b, result, workspace);
}

size_t conv_input_grad_prepared_bytes(const brisk_problem_t* problem) {
  if (is_depthwise(&problem->geometry)) return 0;
  return sizeof(prepared_t) + packed_bytes(&problem->geometry, BACKWARD);
}

void conv_input_grad_prepare(const brisk_problem_t* problem, const float* b, void* prepared,
                             brisk_pool_t* pool) {
  operand_t filter = operand_of(&problem->geometry, BACKWARD);
  pack_operand(&filter, b, ((prepared_t*)prepared)->packed, pool);
}
