// Fetches the next piece of work's data a few lines at a time while the micro-kernel is busy with
// the present one. The hardware's prefetcher runs only just ahead of the loads, so without this a
// thin layer would wait for memory and multiply by turns.
#ifndef BRISK_CPU_KERNELS_DENSE_LOOKAHEAD_H_
#define BRISK_CPU_KERNELS_DENSE_LOOKAHEAD_H_

#include <stdint.h>

#include "base/integers.h"
#include "cpu/kernels/vector.h"

enum {
  LINE_FLOATS = 16,
  LOOKAHEAD_STREAMS = 2,
  FIXED_ONE = 65536,    // 1 in the fixed point that paces are counted in
  TO_SECOND_LEVEL = 2,  // the locality, as __builtin_prefetch numbers it
};

// `runs` stretches of `run_floats` each, `pitch` apart.
typedef struct {
  const float* data;
  int64_t runs;
  int64_t run_floats;
  int64_t pitch;
  int64_t pace;    // floats for each vector multiplication, in fixed point
  int64_t credit;  // floats that are due, likewise
  int64_t done;    // floats of the first run
} stream_t;

typedef struct {
  stream_t streams[LOOKAHEAD_STREAMS];
} lookahead_t;

// A stream that ends after `cost` vector multiplications.
static inline stream_t stream_of(const float* data, int64_t runs, int64_t run_floats, int64_t pitch,
                                 int64_t cost) {
  int64_t floats = runs * brisk_round_up(run_floats, LINE_FLOATS);
  return (stream_t){data, runs, run_floats, pitch, floats * FIXED_ONE / (cost + 1), 0, 0};
}

static inline void look_ahead(lookahead_t* lookahead, int64_t cost) {
  for (int i = 0; i < LOOKAHEAD_STREAMS; i++) {
    stream_t stream = lookahead->streams[i];
    for (stream.credit += cost * stream.pace; stream.credit > 0 && stream.runs > 0;
         stream.credit -= (int64_t)LINE_FLOATS * FIXED_ONE) {
      __builtin_prefetch(stream.data + stream.done, 0, TO_SECOND_LEVEL);
      stream.done += LINE_FLOATS;
      if (stream.done < stream.run_floats) continue;
      stream.done = 0;
      if (--stream.runs > 0) stream.data += stream.pitch;
    }
    lookahead->streams[i] = stream;
  }
}

// A lookahead for loops too tight for look_ahead: each stream is one run, and each step is alike.
typedef struct {
  struct {
    const float* data;
    int64_t steps;
    int64_t step_floats;
  } runs[LOOKAHEAD_STREAMS];
} sweep_t;

static inline sweep_t sweep_of(const lookahead_t* lookahead, int64_t steps) {
  sweep_t sweep;
  for (int i = 0; i < LOOKAHEAD_STREAMS; i++) {
    const stream_t* stream = &lookahead->streams[i];
    sweep.runs[i].data = stream->data;
    sweep.runs[i].step_floats = brisk_round_up(stream->run_floats / (steps + 1) + 1, LINE_FLOATS);
    sweep.runs[i].steps = stream->run_floats / sweep.runs[i].step_floats;
  }
  return sweep;
}

ALWAYS_INLINE void sweep_on(sweep_t* sweep) {
  UNROLL for (int i = 0; i < LOOKAHEAD_STREAMS; i++) {
    if (sweep->runs[i].steps == 0) continue;
    sweep->runs[i].steps--;
    const float* line = sweep->runs[i].data;
    sweep->runs[i].data += sweep->runs[i].step_floats;
    for (; line < sweep->runs[i].data; line += LINE_FLOATS) {
      __builtin_prefetch(line, 0, TO_SECOND_LEVEL);
    }
  }
}

#endif  // BRISK_CPU_KERNELS_DENSE_LOOKAHEAD_H_
