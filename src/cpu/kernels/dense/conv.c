// Convolution and its input's gradient, which differ only in direction. Each region is one product:
// its pixels are the rows, its taps times the source's channels are the terms, and the target's
// channels are the columns.
#include "cpu/kernels/dense/channelwise.h"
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

// The packed filter is [groups, panels, taps, depth, pitch].
typedef struct {
  int64_t taps;
  int64_t depth;    // the source's channels in a group
  int64_t columns;  // the target's channels in a group
  int64_t panels;
  int64_t pitch;
} layout_t;

typedef struct {
  grid_t grid;
  layout_t layout;
  int64_t column_parts;
  int64_t pack_tasks;
  const float* source;
  const float* filter;
  float* packed;
  float* target;
} conv_t;

static layout_t layout_of(const brisk_geometry_t* geometry, direction_t direction) {
  int64_t columns = target_channels(geometry, direction) / geometry->groups;
  return (layout_t){
      .taps = tap_count(geometry),
      .depth = target_channels(geometry, opposite(direction)) / geometry->groups,
      .columns = columns,
      .panels = brisk_ceil_div(columns, PANEL_COLUMNS),
      .pitch = brisk_min(brisk_round_up(columns, LANES), PANEL_COLUMNS),
  };
}

static int64_t panel_floats(const layout_t* layout) {
  return layout->taps * layout->depth * layout->pitch;
}

// Packs one tap of one panel.
static void pack_piece(const conv_t* job, int64_t piece) {
  const brisk_geometry_t* geometry = job->grid.geometry;
  const layout_t* layout = &job->layout;
  float* packed = job->packed + piece * layout->depth * layout->pitch;
  int64_t tap = take_index(&piece, layout->taps);
  int64_t column = take_index(&piece, layout->panels) * PANEL_COLUMNS;
  int64_t columns = brisk_min(layout->columns - column, PANEL_COLUMNS);
  int64_t outputs = geometry->output_channels;
  if (job->grid.direction == FORWARD) {
    const float* from = job->filter + tap * layout->depth * outputs + piece * layout->columns;
    for (int64_t k = 0; k < layout->depth; k++) {
      pack_term(from + k * outputs + column, columns, packed + k * layout->pitch);
    }
  } else {
    const float* from = job->filter + tap * layout->columns * outputs + piece * layout->depth;
    pack_transposed(from + column * outputs, outputs, layout->depth, columns, packed,
                    layout->pitch);
  }
}

static int64_t piece_count(const conv_t* job) {
  return job->grid.geometry->groups * job->layout.panels * job->layout.taps;
}

static void pack_task(void* context, int64_t task, int thread) {
  (void)thread;
  const conv_t* job = context;
  range_t pieces = share_of(piece_count(job), 1, job->pack_tasks, task);
  for (int64_t i = 0; i < pieces.count; i++) pack_piece(job, pieces.first + i);
}

typedef struct {
  const conv_t* job;
  range_t columns;
  lookahead_t* lookahead;
} conv_task_t;

static void multiply_region(const void* context, const region_t* region) {
  const conv_task_t* task = context;
  const conv_t* job = task->job;
  const layout_t* layout = &job->layout;
  product_t product = {
      .rows = region->pixels,
      .terms = region->taps,
      .columns = task->columns.count,
      .b_layout = B_PACKED,
      .b_column_step = layout->taps * layout->depth,
      .lookahead = task->lookahead,
  };
  for (int64_t group = 0; group < job->grid.geometry->groups; group++) {
    int64_t panel = group * layout->panels + task->columns.first / PANEL_COLUMNS;
    product.a = job->source + region->source + group * layout->depth;
    product.b = job->packed + region->filter + panel * panel_floats(layout);
    product.c = job->target + region->target + group * layout->columns + task->columns.first;
    multiply(&product, NULL);
  }
}

static void conv_task(void* context, int64_t index, int thread) {
  (void)thread;
  const conv_t* job = context;
  const layout_t* layout = &job->layout;
  range_t columns = take_share(&index, layout->columns, PANEL_COLUMNS, job->column_parts);
  int64_t tap_cost =
      job->grid.geometry->groups * layout->depth * brisk_ceil_div(layout->columns, LANES);
  lookahead_t lookahead = lookahead_after(&job->grid, index, job->source, job->target, tap_cost);
  conv_task_t task = {job, columns, job->column_parts == 1 ? &lookahead : NULL};
  visitor_t visitor = {nest_of(layout->depth, 1, layout->pitch), layout->depth * layout->pitch,
                       multiply_region, &task};
  visit_regions(&job->grid, index, &visitor);
}

static conv_t plan_conv(const brisk_geometry_t* geometry, direction_t direction, int threads) {
  conv_t job = {.layout = layout_of(geometry, direction)};
  const layout_t* layout = &job.layout;
  int64_t filter_vectors = geometry->groups * layout->panels * panel_floats(layout) / LANES;
  int64_t outputs = target_pixels(geometry, FORWARD);
  int64_t floats = outputs * geometry->output_channels +
                   target_pixels(geometry, BACKWARD) * geometry->input_channels;
  int64_t wanted = tasks_wanted(outputs * filter_vectors + floats / LANES * MEMORY_COST, threads);

  int64_t pixels = target_pixels(geometry, direction);
  int64_t boxes =
      brisk_clamp(pixels / GOOD_BOX_PIXELS, 1, brisk_max(wanted, floats / CACHE_FLOATS));
  job.column_parts = brisk_max(brisk_min(brisk_ceil_div(wanted, boxes), layout->panels),
                               brisk_ceil_div(layout->columns, MAX_TASK_COLUMNS));
  int64_t needed = brisk_ceil_div(brisk_min(wanted, 2 * (int64_t)threads), job.column_parts);
  boxes = brisk_max(boxes, brisk_min(needed, pixels / MIN_BOX_PIXELS));
  job.grid = grid_of(geometry, direction, boxes);
  job.pack_tasks =
      brisk_min(tasks_wanted(filter_vectors * MEMORY_COST, threads), piece_count(&job));
  return job;
}

static void convolve(const brisk_geometry_t* geometry, direction_t direction, const float* source,
                     const float* filter, float* target, const brisk_workspace_t* workspace) {
  brisk_pool_t* pool = workspace->pool;
  if (is_depthwise(geometry)) {
    reduction_t reduction = depthwise_reduction(geometry, direction);
    reduce_windows(reduction, geometry, direction, source, filter, target, pool);
    return;
  }
  conv_t job = plan_conv(geometry, direction, brisk_pool_threads(pool));
  job.source = source;
  job.filter = filter;
  job.packed = workspace->scratch;
  job.target = target;
  brisk_pool_run(pool, job.pack_tasks, pack_task, &job);
  brisk_pool_run(pool, job.grid.boxes * job.column_parts, conv_task, &job);
}

static size_t packed_bytes(const brisk_geometry_t* geometry, direction_t direction) {
  if (is_depthwise(geometry)) return 0;
  layout_t layout = layout_of(geometry, direction);
  return geometry->groups * layout.panels * panel_floats(&layout) * sizeof(float);
}

size_t conv_scratch(const brisk_problem_t* problem, int threads) {
  (void)threads;
  return packed_bytes(&problem->geometry, FORWARD);
}

void conv_run(const brisk_problem_t* problem, const float* a, const float* b, float* result,
              const brisk_workspace_t* workspace) {
  convolve(&problem->geometry, FORWARD, a, b, result, workspace);
  add_padding_to_output(&problem->geometry, b, result, workspace->pool);
}

size_t conv_input_grad_scratch(const brisk_problem_t* problem, int threads) {
  (void)threads;
  return packed_bytes(&problem->geometry, BACKWARD);
}

void conv_input_grad_run(const brisk_problem_t* problem, const float* a, const float* b,
                         float* result, const brisk_workspace_t* workspace) {
  convolve(&problem->geometry, BACKWARD, a, b, result, workspace);
}
