// Winograd's transforms along one axis, for three taps and a tile of `size` outputs. The tile reads
// size + 2 inputs, and becomes that many products, one for each interpolation point:
//
//   size 2:  0, 1, -1, infinity
//   size 3:  0, 1, -1, 2, infinity
//   size 4:  0, 2/3, -2/3, 3/2, -3/2, infinity
//
// The last have half the rounding error of the usual 1, -1, 2, -2. Opposite points share their even
// and odd parts. `size` must be a constant, so that the arrays live in registers.
#ifndef BRISK_CPU_KERNELS_DENSE_WINOGRAD_POINTS_H_
#define BRISK_CPU_KERNELS_DENSE_WINOGRAD_POINTS_H_

#include "cpu/kernels/vector.h"

enum {
  TAPS = 3,
  MIN_SIZE = 2,
  MAX_SIZE = 4,
  MAX_POINTS = MAX_SIZE + TAPS - 1,
};

#define NEAR (2.0 / 3)
#define FAR (3.0 / 2)

// Calls `function(size, ...)` with `size` as a constant.
#define WITH_CONSTANT_SIZE(function, size, ...) \
  ((size) == 4   ? function(4, __VA_ARGS__)     \
   : (size) == 3 ? function(3, __VA_ARGS__)     \
                 : function(2, __VA_ARGS__))

ALWAYS_INLINE int points_of(int size) { return size + TAPS - 1; }

// The sign goes into the instruction, so that opposite factors share a register.
ALWAYS_INLINE vfloat plus_times(vfloat sum, double factor, vfloat v) {
  return factor < 0 ? vfma(vsplat((float)-factor), -v, sum) : vfma(vsplat((float)factor), v, sum);
}

ALWAYS_INLINE void plus_and_minus(vfloat even, double factor, vfloat odd, vfloat pair[2]) {
  pair[0] = plus_times(even, factor, odd);
  pair[1] = plus_times(even, -factor, odd);
}

// The first and the last point depend, between them, on every input.
ALWAYS_INLINE void inputs_to_points(const int size, const vfloat* x, vfloat* p) {
  if (size == 2) {
    p[0] = x[0] - x[2];
    p[1] = x[1] + x[2];
    p[2] = x[2] - x[1];
    p[3] = x[3] - x[1];
  } else if (size == 3) {
    p[3] = x[3] - x[1];
    p[0] = plus_times(p[3], 2, x[0] - x[2]);
    p[1] = plus_times(x[3] - x[2], -2, x[1]);
    p[2] = plus_times(x[3] - x[2], 2, x[1] - x[2]);
    p[4] = plus_times(x[4] - x[2], -2, p[3]);
  } else {
    const double near = -NEAR * NEAR;
    const double far = -FAR * FAR;
    p[0] = plus_times(x[0] + x[4], near + far, x[2]);
    plus_and_minus(plus_times(x[4], far, x[2]), NEAR, plus_times(x[3], far, x[1]), p + 1);
    plus_and_minus(plus_times(x[4], near, x[2]), FAR, plus_times(x[3], near, x[1]), p + 3);
    p[5] = plus_times(x[1] + x[5], near + far, x[3]);
  }
}

ALWAYS_INLINE void points_to_outputs(const int size, const vfloat* p, vfloat* y) {
  vfloat even = p[1] + p[2];
  vfloat odd = p[1] - p[2];
  if (size == 2) {
    y[0] = p[0] + even;
    y[1] = p[3] + odd;
  } else if (size == 3) {
    y[0] = p[0] + p[3] + even;
    y[1] = plus_times(odd, 2, p[3]);
    y[2] = plus_times(p[4] + even, 4, p[3]);
  } else {
    vfloat far_even = p[3] + p[4];
    vfloat far_odd = p[3] - p[4];
    y[0] = p[0] + even + far_even;
    y[1] = plus_times(odd * (float)NEAR, FAR, far_odd);
    y[2] = plus_times(even * (float)(NEAR * NEAR), FAR * FAR, far_even);
    y[3] = plus_times(plus_times(p[5], NEAR * NEAR * NEAR, odd), FAR * FAR * FAR, far_odd);
  }
}

// The transpose of points_to_outputs. Point 1 depends on every output.
ALWAYS_INLINE void outputs_to_points(const int size, const vfloat* y, vfloat* p) {
  p[0] = y[0];
  p[size + 1] = y[size - 1];
  if (size == 2) {
    p[1] = y[0] + y[1];
    p[2] = y[0] - y[1];
  } else if (size == 3) {
    p[1] = y[0] + y[2] + y[1];
    p[2] = y[0] + y[2] - y[1];
    p[3] = plus_times(y[0], 2, plus_times(y[1], 2, y[2]));
  } else {
    const double near = NEAR * NEAR;
    const double far = FAR * FAR;
    plus_and_minus(plus_times(y[0], near, y[2]), NEAR, plus_times(y[1], near, y[3]), p + 1);
    plus_and_minus(plus_times(y[0], far, y[2]), FAR, plus_times(y[1], far, y[3]), p + 3);
  }
}

// A finite point's powers, divided by the product of its distances to the others.
#define POWERS(x, distances) \
  {1.0 / (distances), 1.0 * (x) / (distances), 1.0 * (x) * (x) / (distances)}
#define PAIR_POWERS(x, other) POWERS(x, 2 * (x) * (x) * ((x) * (x) - (other) * (other)))

static const double TAP_WEIGHTS[MAX_SIZE + 1][MAX_POINTS][TAPS] = {
    [2] = {{1, 0, 0}, POWERS(1, 2), POWERS(-1, 2), {0, 0, 1}},
    [3] = {POWERS(0, 2), POWERS(1, -2), POWERS(-1, -6), POWERS(2, 6), {0, 0, 1}},
    [4] = {{1, 0, 0},
           PAIR_POWERS(NEAR, FAR),
           PAIR_POWERS(-NEAR, FAR),
           PAIR_POWERS(FAR, NEAR),
           PAIR_POWERS(-FAR, NEAR),
           {0, 0, 1}},
};

ALWAYS_INLINE void taps_to_points(const int size, const vfloat* w, vfloat* p) {
  p[0] = w[0] * (float)TAP_WEIGHTS[size][0][0];
  p[size + 1] = w[2];
  UNROLL for (int i = 1; i <= size; i++) {
    const double* weights = TAP_WEIGHTS[size][i];
    p[i] = plus_times(plus_times(w[0] * (float)weights[0], weights[2], w[2]), weights[1], w[1]);
  }
}

// The transpose of taps_to_points.
ALWAYS_INLINE void points_to_taps(const int size, const vfloat* p, vfloat* w) {
  w[0] = p[0] * (float)TAP_WEIGHTS[size][0][0];
  w[1] = vsplat(0);
  w[2] = p[size + 1];
  UNROLL for (int i = 1; i <= size; i++) {
    UNROLL for (int t = 0; t < TAPS; t++) w[t] = plus_times(w[t], TAP_WEIGHTS[size][i][t], p[i]);
  }
}

#endif  // BRISK_CPU_KERNELS_DENSE_WINOGRAD_POINTS_H_
