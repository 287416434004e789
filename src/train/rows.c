#include "train/rows.h"

#include <inttypes.h>
#include <stdatomic.h>
#include <string.h>

#include "base/integers.h"
#include "ir/scalar.h"
#include "ir/type.h"

enum { TASK_BYTES = 1 << 16, NO_ROW = -1 };

typedef struct {
  const brisk_host_array_t* array;
  const int64_t* order;
  int64_t first;
  const brisk_buffer_t* buffer;
  char* target;
  int64_t rows_per_task;
  // A row is a number of lines, each of evenly spaced elements, spanning the axes from line_axis.
  int line_axis;
  int64_t line_length;
  int64_t line_stride;
  _Atomic int64_t misfit_row;
} gather_t;

static bool convert_slowly(brisk_dtype_t from, const char* source, int64_t stride, brisk_dtype_t to,
                           void* target, int64_t count) {
  bool must_be_exact = !brisk_dtype_is_float(from) && !brisk_dtype_is_float(to) && to != BRISK_BOOL;
  for (int64_t i = 0; i < count; i++) {
    brisk_scalar_t element = brisk_scalar_load(from, source + i * stride, 0);
    brisk_scalar_store(to, target, i, brisk_scalar_convert(from, to, element));
    if (must_be_exact && brisk_scalar_load(to, target, i).bits != element.bits) return false;
  }
  return true;
}

// NumPy's default dtypes get loops that the compiler vectorises. False if an integer did not fit.
static bool convert_line(brisk_dtype_t from, const char* source, int64_t stride, brisk_dtype_t to,
                         void* target, int64_t count) {
  int64_t size = (int64_t)brisk_dtypes[from].size;
  if (stride == size && from == to && to != BRISK_BOOL) {
    memcpy(target, source, count * size);
    return true;
  }
  if (stride == size && from == BRISK_FLOAT64 && to == BRISK_FLOAT32) {
    for (int64_t i = 0; i < count; i++) {
      double wide = 0;
      memcpy(&wide, source + i * sizeof wide, sizeof wide);
      ((float*)target)[i] = (float)wide;
    }
    return true;
  }
  if (stride == size && from == BRISK_INT64 && to == BRISK_INT32) {
    bool fits = true;
    for (int64_t i = 0; i < count; i++) {
      int64_t wide = 0;
      memcpy(&wide, source + i * sizeof wide, sizeof wide);
      ((int32_t*)target)[i] = (int32_t)wide;
      fits &= (int32_t)wide == wide;
    }
    return fits;
  }
  return convert_slowly(from, source, stride, to, target, count);
}

static int64_t source_row(const gather_t* gather, int64_t row) {
  return gather->order ? gather->order[gather->first + row] : gather->first + row;
}

static void gather_task(void* context, int64_t task, int thread) {
  (void)thread;
  gather_t* gather = context;
  const brisk_host_array_t* array = gather->array;
  const brisk_type_t* type = &gather->buffer->type;
  int64_t lines = brisk_type_span(type, 1, gather->line_axis);
  int64_t line_bytes = gather->line_length * (int64_t)brisk_dtypes[type->dtype].size;
  int64_t end = brisk_min(type->shape[0], (task + 1) * gather->rows_per_task);
  for (int64_t row = task * gather->rows_per_task; row < end; row++) {
    for (int64_t line = 0; line < lines; line++) {
      const char* source = (const char*)array->data + source_row(gather, row) * array->strides[0];
      for (int64_t axis = gather->line_axis - 1, rest = line; axis > 0; axis--) {
        source += rest % type->shape[axis] * array->strides[axis];
        rest /= type->shape[axis];
      }
      if (!convert_line(array->type.dtype, source, gather->line_stride, type->dtype,
                        gather->target + (row * lines + line) * line_bytes, gather->line_length)) {
        atomic_store(&gather->misfit_row, source_row(gather, row));
      }
    }
  }
}

static void find_lines(gather_t* gather) {
  const brisk_host_array_t* array = gather->array;
  gather->line_length = 1;
  gather->line_stride = (int64_t)brisk_dtypes[array->type.dtype].size;
  for (gather->line_axis = array->type.rank; gather->line_axis > 1; gather->line_axis--) {
    int axis = gather->line_axis - 1;
    if (array->type.shape[axis] == 1) continue;
    if (gather->line_length == 1) gather->line_stride = array->strides[axis];
    if (array->strides[axis] != gather->line_stride * gather->line_length) return;
    gather->line_length *= array->type.shape[axis];
  }
}

static brisk_status_t fill_with_rows(void* context, void* data) {
  gather_t* gather = context;
  const brisk_type_t* type = &gather->buffer->type;
  brisk_pool_t* pool = gather->buffer->device->pool;
  int64_t row_bytes =
      brisk_type_span(type, 1, type->rank) * (int64_t)brisk_dtypes[gather->array->type.dtype].size;
  gather->target = data;
  gather->rows_per_task = brisk_ceil_div(TASK_BYTES, row_bytes);
  find_lines(gather);
  BRISK_TRY(brisk_pool_acquire(pool));
  brisk_pool_run(pool, brisk_ceil_div(type->shape[0], gather->rows_per_task), gather_task, gather);
  brisk_pool_release(pool);
  if (gather->misfit_row == NO_ROW) return BRISK_OK;
  return brisk_fail(BRISK_CODE_OUT_OF_RANGE, "row %" PRId64 " of an array of %s does not fit in %s",
                    (int64_t)gather->misfit_row, brisk_type_name(&gather->array->type).text,
                    brisk_dtypes[type->dtype].name);
}

brisk_status_t brisk_gather_rows(const brisk_host_array_t* array, const int64_t* order,
                                 int64_t first, brisk_buffer_t* buffer) {
  brisk_type_t batch = array->type;
  batch.shape[0] = buffer->type.shape[0];
  if (batch.rank == 0 || !brisk_type_same_shape(&batch, &buffer->type)) {
    return brisk_fail(BRISK_CODE_INVALID_ARGUMENT, "the rows of %s do not fit a buffer of %s",
                      brisk_type_name(&array->type).text, brisk_type_name(&buffer->type).text);
  }
  gather_t gather = {
      .array = array, .order = order, .first = first, .buffer = buffer, .misfit_row = NO_ROW};
  for (int64_t row = 0; row < batch.shape[0]; row++) {
    int64_t source = source_row(&gather, row);
    if (source >= 0 && source < array->type.shape[0]) continue;
    return brisk_fail(BRISK_CODE_OUT_OF_RANGE, "an array of %s has no row %" PRId64,
                      brisk_type_name(&array->type).text, source);
  }
  if (brisk_type_elements(&batch) == 0) return BRISK_OK;
  return brisk_buffer_fill(buffer, fill_with_rows, &gather);
}
