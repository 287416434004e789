#include "train/step_loop.h"

#include "base/clock.h"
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

static brisk_status_t run_step(const brisk_step_loop_t* loop, int64_t step) {
  const brisk_call_t* call = &loop->call;
  for (int i = 0; i < loop->array_count; i++) BRISK_TRY(gather_batch(loop, i, step));
  BRISK_TRY(brisk_call_run(call));
  for (int i = 0; loop->collected && i < call->program->output_count; i++) {
    size_t bytes = brisk_type_bytes(&call->results[i]->type);
    BRISK_TRY(brisk_buffer_read(call->results[i], (char*)loop->collected[i] + step * bytes, bytes));
  }
  return BRISK_OK;
}

brisk_status_t brisk_step_loop_run(const brisk_step_loop_t* loop, int64_t* steps_done) {
  double deadline = brisk_clock_seconds() + loop->seconds;
  for (*steps_done = 0; *steps_done < loop->steps;) {
    BRISK_TRY(run_step(loop, *steps_done));
    ++*steps_done;
    if (brisk_clock_seconds() > deadline) break;
  }
  return BRISK_OK;
}
