// Estimates the time of each algorithm, in vector multiplications.
#include "cpu/kernels/dense/winograd/planes.h"
#include "cpu/kernels/dense/winograd/tiling.h"
#include "cpu/kernels/dense/winograd/winograd.h"

enum {
  // With fewer on either side, the transforms outweigh the products that they save.
  MIN_CHANNELS = 8,
  // For each vector of a plane.
  IMAGE_TRANSFORM_COST = 6,
  FILTER_TRANSFORM_COST = 8,
  FILTER_READ_COST = 4,
};

static bool is_plain_axis(const brisk_window_axis_t* axis) {
  return axis->taps == TAPS && axis->stride == 1 && axis->dilation == 1;
}

static bool is_eligible(const brisk_geometry_t* geometry) {
  const brisk_window_axis_t* outer = &geometry->axes[0];
  bool is_flat = outer->input == 1 && outer->output == 1 && outer->taps == 1 && outer->low == 0;
  return is_flat && is_plain_axis(&geometry->axes[1]) && is_plain_axis(&geometry->axes[2]) &&
         geometry->groups == 1 &&
         brisk_min(geometry->input_channels, geometry->output_channels) >= MIN_CHANNELS;
}

// Over all the windows along an axis. The direct kernels spend nothing on padding.
static double taps_inside(const brisk_window_axis_t* axis) {
  int64_t taps = 0;
  for (int64_t shift = -axis->low; shift < TAPS - axis->low; shift++) {
    taps += brisk_max(brisk_min(axis->output + shift, axis->input) - brisk_max(shift, 0), 0);
  }
  return (double)taps;
}

static double matrix_vectors(const tiling_t* tiling) {
  return (double)(tiling->depth * brisk_ceil_div(tiling->columns, LANES));
}

static double direct_cost(const brisk_problem_t* problem, const tiling_t* tiling) {
  const brisk_geometry_t* geometry = &problem->geometry;
  double taps =
      (double)geometry->batch * taps_inside(&geometry->axes[1]) * taps_inside(&geometry->axes[2]);
  return (taps + TAPS * TAPS * FILTER_READ_COST) * matrix_vectors(tiling);
}

static double winograd_cost(const brisk_problem_t* problem, const tiling_t* tiling, int threads) {
  int64_t channel_vectors =
      brisk_ceil_div(tiling->depth, LANES) + brisk_ceil_div(tiling->columns, LANES);
  double tile_cost = matrix_vectors(tiling) + IMAGE_TRANSFORM_COST * (double)channel_vectors;
  double filter_cost = FILTER_READ_COST;
  if (problem->repetition == BRISK_ONCE) {
    // Threads that cannot have a strip of the filter to themselves all read the same one.
    int64_t readers = brisk_ceil_div(threads, brisk_ceil_div(tiling->columns, RIGHT_STRIP));
    filter_cost = FILTER_TRANSFORM_COST + FILTER_READ_COST * (double)readers;
  }
  return tiling->planes *
         ((double)tiling->tiles * tile_cost + filter_cost * matrix_vectors(tiling));
}

int winograd_size(const brisk_problem_t* problem, conv_pass_t pass, int threads) {
  if (!is_eligible(&problem->geometry)) return 0;
  direction_t direction = pass == INPUT_GRAD_PASS ? BACKWARD : FORWARD;
  int best = 0;
  double least = 0;
  for (int size = MIN_SIZE; size <= MAX_SIZE; size++) {
    tiling_t tiling = tiling_of(&problem->geometry, direction, size);
    if (size == MIN_SIZE) least = direct_cost(problem, &tiling);
    double cost = winograd_cost(problem, &tiling, threads);
    if (cost < least) {
      best = size;
      least = cost;
    }
  }
  return best;
}
