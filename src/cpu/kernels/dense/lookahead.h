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
  // A long stretch of memory is fetched this much at a time.
  PIECE_FLOATS = 4 * LINE_FLOATS,
  TO_SECOND_LEVEL = 2,  // the locality, as __builtin_prefetch numbers it
};

// `runs` stretches of `run_floats` each, `pitch` apart. Costs are in vector multiplications.
typedef struct {
  const float* data;
  int64_t runs;
  int64_t run_floats;
  int64_t pitch;
  int64_t run_cost;  // what passes between one run and the next
  int64_t credit;    // what has passed since the last
} stream_t;

typedef struct {
  stream_t streams[LOOKAHEAD_STREAMS];
} lookahead_t;

// A stream that ends after `cost`.
static inline stream_t stream_of(const float* data, int64_t runs, int64_t run_floats, int64_t pitch,
                                 int64_t cost) {
  if (runs == 1 || pitch == run_floats) {
    runs = runs * run_floats / PIECE_FLOATS;
    pitch = run_floats = PIECE_FLOATS;
  } else if (pitch % LINE_FLOATS != 0) {
    run_floats = brisk_min(run_floats + LINE_FLOATS - 1, pitch);  // it may end in one more line
  }
  int64_t run_cost = cost / (runs + 1) + 1;
  return (stream_t){data, runs, run_floats, pitch, run_cost, run_cost};
}

// Call it every few hundred multiplications: a processor drops or waits for a flood of prefetches.
ALWAYS_INLINE void look_ahead(lookahead_t* lookahead, int64_t cost) {
  UNROLL for (int i = 0; i < LOOKAHEAD_STREAMS; i++) {
    stream_t* stream = &lookahead->streams[i];
    if (stream->runs == 0) continue;
    int64_t credit = stream->credit + cost;
    for (; credit >= stream->run_cost; credit -= stream->run_cost) {
      const float* run = stream->data;
      if (stream->run_floats == PIECE_FLOATS) {
        UNROLL for (int j = 0; j < PIECE_FLOATS; j += LINE_FLOATS) {
          __builtin_prefetch(run + j, 0, TO_SECOND_LEVEL);
        }
      } else {
        for (int64_t j = 0; j < stream->run_floats; j += LINE_FLOATS) {
          __builtin_prefetch(run + j, 0, TO_SECOND_LEVEL);
        }
      }
      if (--stream->runs == 0) break;
      stream->data = run + stream->pitch;
    }
    stream->credit = credit;
  }
}

#endif  // BRISK_CPU_KERNELS_DENSE_LOOKAHEAD_H_
