// Pooling. Only the maximum's gradient needs a loop of its own, since it scatters.
#include "cpu/kernels/dense/channelwise.h"
#include "cpu/kernels/dense/kernels.h"

void window_max_run(const brisk_problem_t* problem, const float* a, const float* b, float* result,
                    const brisk_workspace_t* workspace) {
  reduce_windows(REDUCE_MAX, &problem->geometry, FORWARD, a, b, result, workspace->pool);
}

void window_sum_run(const brisk_problem_t* problem, const float* a, const float* b, float* result,
                    const brisk_workspace_t* workspace) {
  reduce_windows(REDUCE_SUM, &problem->geometry, FORWARD, a, b, result, workspace->pool);
}

void window_sum_grad_run(const brisk_problem_t* problem, const float* a, const float* b,
                         float* result, const brisk_workspace_t* workspace) {
  reduce_windows(REDUCE_SUM, &problem->geometry, BACKWARD, a, b, result, workspace->pool);
}

enum { TABLE_PIXELS = 256 };

// No two tasks may write to one input. So unless the windows tile, a task owns whole images, or
// some of their channels, and clears them first.
typedef struct {
  grid_t grid;
  int64_t channel_parts;
  bool windows_tile;  // every input is in exactly one window
  const float* input;
  const float* output_grad;
  float* input_grad;
  offsets_t* tables;  // one of taps for each thread
} max_grad_t;

typedef struct {
  const max_grad_t* job;
  range_t channels;
  offsets_t* taps;
} max_grad_task_t;

static bool windows_tile(const brisk_geometry_t* geometry) {
  for (int i = 0; i < BRISK_SPATIAL_AXES; i++) {
    const brisk_window_axis_t* axis = &geometry->axes[i];
    if (axis->stride != axis->taps || axis->dilation != 1 || axis->low < 0) return false;
    if (axis->output * axis->stride - axis->low < axis->input) return false;
  }
  return true;
}

ALWAYS_INLINE void route_window(const float* input, vfloat gradient, const offsets_t* taps,
                                int64_t tap_total, bool accumulate, float* input_grad,
                                const int lanes) {
  vfloat best = vload_up_to(input, lanes);
  vint winner = {0};
  for (int32_t t = 1; t < tap_total; t++) {
    vfloat value = vload_up_to(input + taps[t].a, lanes);
    vint wins = ~(value <= best) & (best == best);
    best = vselect(wins, value, best);
    winner = (wins & t) | (~wins & winner);
  }
  for (int32_t t = 0; t < tap_total; t++) {
    float* target = input_grad + taps[t].a;
    vfloat share = vselect(winner == t, gradient, vsplat(0));
    vstore_up_to(target, (accumulate ? vload_up_to(target, lanes) : vsplat(0)) + share, lanes);
  }
}

static void route_region(const void* context, const region_t* region) {
  const max_grad_task_t* task = context;
  const max_grad_t* job = task->job;
  const int64_t tap_total = region->taps.size;
  if (tap_total == 0) return;
  const offsets_t* taps = task->taps;
  nest_expand(&region->taps, 0, tap_total, task->taps);
  const bool accumulate = !job->windows_tile;
  const int64_t channels = task->channels.count;

  offsets_t pixels[TABLE_PIXELS];
  for (int64_t first = 0; first < region->pixels.size; first += TABLE_PIXELS) {
    int64_t count = brisk_min(region->pixels.size - first, TABLE_PIXELS);
    nest_expand(&region->pixels, first, count, pixels);
    for (int64_t i = 0; i < count; i++) {
      int64_t source = region->source + pixels[i].a + task->channels.first;
      int64_t target = region->target + pixels[i].other + task->channels.first;
      const float* input = job->input + source;
      const float* gradient = job->output_grad + target;
      float* input_grad = job->input_grad + source;
      int64_t j = 0;
      for (; j + LANES <= channels; j += LANES) {
        route_window(input + j, vload(gradient + j), taps, tap_total, accumulate, input_grad + j,
                     LANES);
      }
      if (j == channels) continue;
      int lanes = (int)(channels - j);
      route_window(input + j, vload_first(gradient + j, lanes), taps, tap_total, accumulate,
                   input_grad + j, lanes);
    }
  }
}

static void clear_input_grad(const max_grad_t* job, int64_t box, range_t channels) {
  const brisk_geometry_t* geometry = job->grid.geometry;
  range_t images = share_of(geometry->batch, 1, job->grid.image_parts, box);
  int64_t image_pixels = target_pixels(geometry, BACKWARD) / geometry->batch;
  int64_t pitch = geometry->input_channels;
  float* first = job->input_grad + images.first * image_pixels * pitch + channels.first;
  int64_t pixels = images.count * image_pixels;
  if (channels.count == pitch) {
    memset(first, 0, pixels * pitch * sizeof(float));
    return;
  }
  for (int64_t i = 0; i < pixels; i++) memset(first + i * pitch, 0, channels.count * sizeof(float));
}

// Whole cache lines, so that threads share none.
static int64_t table_entries(const brisk_geometry_t* geometry) {
  return brisk_round_up(tap_count(geometry), LINE_FLOATS * sizeof(float) / sizeof(offsets_t));
}

static void max_grad_task(void* context, int64_t index, int thread) {
  const max_grad_t* job = context;
  const brisk_geometry_t* geometry = job->grid.geometry;
  range_t channels = take_share(&index, geometry->input_channels, LINE_FLOATS, job->channel_parts);
  max_grad_task_t task = {job, channels, job->tables + thread * table_entries(geometry)};
  if (!job->windows_tile) clear_input_grad(job, index, channels);
  visit_regions(&job->grid, index, &(visitor_t){nest_of(1, 0, 0), 0, route_region, &task});
}

size_t window_max_grad_scratch(const brisk_problem_t* problem, int threads) {
  return threads * table_entries(&problem->geometry) * sizeof(offsets_t);
}

void window_max_grad_run(const brisk_problem_t* problem, const float* a, const float* b,
                         float* result, const brisk_workspace_t* workspace) {
  const brisk_geometry_t* geometry = &problem->geometry;
  int threads = brisk_pool_threads(workspace->pool);
  int64_t floats = 2 * target_pixels(geometry, BACKWARD) * geometry->input_channels;
  int64_t wanted = tasks_wanted(floats / LANES * MEMORY_COST, threads);
  bool tiles = windows_tile(geometry);
  int64_t boxes = brisk_max(wanted, floats / CACHE_FLOATS);
  max_grad_t job = {
      .grid = grid_of(geometry, FORWARD, tiles ? boxes : brisk_min(boxes, geometry->batch)),
      .windows_tile = tiles,
      .input = a,
      .output_grad = b,
      .input_grad = result,
      .tables = workspace->scratch,
  };
  job.channel_parts = brisk_min(brisk_ceil_div(brisk_min(wanted, threads), job.grid.boxes),
                                brisk_ceil_div(geometry->input_channels, LINE_FLOATS));
  brisk_pool_run(workspace->pool, job.grid.boxes * job.channel_parts, max_grad_task, &job);
}
