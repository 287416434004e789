#include "doctor/timesheet.h"

#include <stdatomic.h>
#include <stdint.h>

static _Atomic int64_t nanoseconds[BRISK_TIME_KINDS];

void brisk_timesheet_add(brisk_time_kind_t kind, double seconds) {
  atomic_fetch_add_explicit(&nanoseconds[kind], (int64_t)(seconds * 1e9), memory_order_relaxed);
}

double brisk_timesheet_seconds(brisk_time_kind_t kind) {
  return 1e-9 * (double)atomic_load_explicit(&nanoseconds[kind], memory_order_relaxed);
}
