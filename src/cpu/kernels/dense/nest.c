#include "cpu/kernels/dense/nest.h"

#include "base/integers.h"

static offsets_t advance(offsets_t from, offsets_t step, int64_t times) {
  return (offsets_t){from.a + times * step.a, from.other + times * step.other};
}

void nest_expand(const nest_t* nest, int64_t first, int64_t count, offsets_t* table) {
  int64_t index[NEST_DEPTH] = {0};
  for (int level = 0; first > 0; level++) {
    index[level] = first % nest->counts[level];
    first /= nest->counts[level];
  }
  const offsets_t step = nest->steps[0];
  while (count > 0) {
    offsets_t at = {0, 0};
    for (int level = 0; level < nest->depth; level++) {
      at = advance(at, nest->steps[level], index[level]);
    }
    int64_t run = brisk_min(count, nest->counts[0] - index[0]);
    for (int64_t i = 0; i < run; i++, at = advance(at, step, 1)) *table++ = at;
    count -= run;

    index[0] = 0;
    for (int level = 1; level < nest->depth && ++index[level] == nest->counts[level]; level++) {
      index[level] = 0;
    }
  }
}
