#include "train/step_loop.h"

#include "base/allocator.h"
#include "base/clock.h"
#include "doctor/timesheet.h"
#include "ir/type.h"

static bool order_has(const brisk_step_loop_t* loop, int64_t first, int64_t rows) {
  return !loop->order || (first >= 0 && first + rows <= loop->order_length);
}

static brisk_status_t gather_batch(const brisk_step_loop_t* loop, int array, int64_t step) {
  int64_t rows = loop->batches[array]->type.shape[0];
  int64_t first = loop->first_row + step * rows;
  if (!order_has(loop, first, rows)) {
    return brisk_fail(BRISK_CODE_OUT_OF_RANGE, "the order of rows ends before the last step");
  }
  brisk_rows_t own = brisk_call_rows(&loop->call, loop->batches[array]);
  BRISK_TRY(brisk_gather_rows(&loop->arrays[array], loop->order, first, own, loop->batches[array]));
  if (order_has(loop, first + rows, rows)) {
    brisk_prefetch_rows(&loop->arrays[array], loop->order, first + rows + own.first, own.count);
  }
  return BRISK_OK;
}

static brisk_status_t collect(const brisk_step_loop_t* loop, brisk_buffer_t* const* results,
                              int64_t step) {
  for (int i = 0; loop->collected && i < loop->call.program->output_count; i++) {
    size_t bytes = brisk_type_bytes(&results[i]->type);
    BRISK_TRY(brisk_buffer_read(results[i], (char*)loop->collected[i] + step * bytes, bytes));
  }
  return BRISK_OK;
}

// In seconds of brisk_clock_seconds.
typedef struct {
  double start;
  double now;
  double gathering;
} stopwatch_t;

static brisk_status_t gather_batches(const brisk_step_loop_t* loop, int64_t step,
                                     stopwatch_t* watch) {
  for (int i = 0; i < loop->array_count; i++) BRISK_TRY(gather_batch(loop, i, step));
  if (loop->array_count) watch->gathering += brisk_clock_seconds() - watch->now;
  return BRISK_OK;
}

// With `spares`, steps take turns at two sets of results, and each is collected during the next.
static brisk_status_t run_steps(const brisk_step_loop_t* loop, brisk_buffer_t* const* spares,
                                stopwatch_t* watch, int64_t* steps_done) {
  brisk_call_t call = loop->call;
  while (*steps_done < loop->steps) {
    int64_t step = *steps_done;
    brisk_buffer_t* const* earlier = call.results;
    if (spares) call.results = step % 2 ? spares : loop->call.results;
    BRISK_TRY(gather_batches(loop, step, watch));
    BRISK_TRY(brisk_call_run(&call));
    ++*steps_done;
    if (!spares) BRISK_TRY(collect(loop, call.results, step));
    if (spares && step > 0) BRISK_TRY(collect(loop, earlier, step - 1));
    watch->now = brisk_clock_seconds();
    if (watch->now - watch->start > loop->seconds) break;
  }
  return spares ? collect(loop, call.results, *steps_done - 1) : BRISK_OK;
}

static brisk_status_t run_with_spares(const brisk_step_loop_t* loop, stopwatch_t* watch,
                                      int64_t* steps_done) {
  const brisk_program_t* program = loop->call.program;
  brisk_buffer_t** spares = (brisk_buffer_t**)brisk_allocate(program->output_count, sizeof(void*));
  if (!spares) return brisk_out_of_memory("a step's results");
  brisk_status_t status = BRISK_OK;
  for (int i = 0; i < program->output_count && !status; i++) {
    status = brisk_buffer_create(program->device, &loop->call.results[i]->type, &spares[i]);
  }
  if (!status) status = run_steps(loop, spares, watch, steps_done);
  for (int i = 0; i < program->output_count; i++) brisk_buffer_destroy(spares[i]);
  brisk_free((void*)spares);
  return status;
}

brisk_status_t brisk_step_loop_run(const brisk_step_loop_t* loop, int64_t* steps_done) {
  *steps_done = 0;
  double start = brisk_clock_seconds();
  stopwatch_t watch = {start, start, 0};
  bool overlaps = loop->collected && loop->call.program->device->chips && loop->steps > 1;
  brisk_status_t status = overlaps ? run_with_spares(loop, &watch, steps_done)
                                   : run_steps(loop, NULL, &watch, steps_done);
  brisk_timesheet_add(BRISK_TIME_RUNNING, watch.now - start);
  if (loop->array_count) brisk_timesheet_add(BRISK_TIME_TRANSFER, watch.gathering);
  return status;
}
