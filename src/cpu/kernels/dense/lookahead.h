// Fetches the next piece of work's data a few lines at a time while the micro-kernel is busy with
// the present one. The hardware's prefetcher runs only just ahead of the loads, so without this a
// thin layer would wait for memory and multiply by turns.
#ifndef BRISK_CPU_KERNELS_DENSE_LOOKAHEAD_H_
#define BRISK_CPU_KERNELS_DENSE_LOOKAHEAD_H_

#include <stdint.h>

#include "base/integers.h"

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

#endif  // BRISK_CPU_KERNELS_DENSE_LOOKAHEAD_H_
