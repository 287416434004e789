#include "train/step_loop.h"

#include "base/clock.h"
#include "ir/type.h"

static brisk_status_t run_step(const brisk_step_loop_t* loop, int64_t step) {
  const brisk_call_t* call = &loop->call;
  for (int i = 0; i < loop->array_count; i++) {
    brisk_buffer_t* batch = call->arguments[i];
    int64_t first = loop->first_row + step * batch->type.shape[0];
    if (loop->order && (first < 0 || first + batch->type.shape[0] > loop->order_length)) {
      return brisk_fail(BRISK_CODE_OUT_OF_RANGE, "the order of rows ends before the last step");
    }
    BRISK_TRY(brisk_gather_rows(&loop->arrays[i], loop->order, first, batch));
  }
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
