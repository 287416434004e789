// The interface that each device implements. device.c stands between it and <brisk/device.h>: it
// checks every argument and runs the shared passes, so a device sees only valid calls.
//
// A device's own structs start with brisk_device, brisk_buffer and brisk_program. It allocates
// them; device.c fills them in.
#ifndef BRISK_DEVICE_DEVICE_H_
#define BRISK_DEVICE_DEVICE_H_

#include "base/pool.h"
#include "brisk/device.h"
#include "ir/graph.h"

// Writes a buffer's new contents to `data`, which is host memory of the buffer's size.
typedef brisk_status_t brisk_fill_fn(void* context, void* data);

typedef struct {
  const brisk_program_t* program;
  brisk_buffer_t* const* arguments;
  brisk_buffer_t* const* results;
} brisk_call_t;

typedef struct {
  void (*close)(brisk_device_t* device);

  brisk_status_t (*create_buffer)(brisk_device_t* device, const brisk_type_t* type,
                                  brisk_buffer_t** buffer);
  void (*destroy_buffer)(brisk_buffer_t* buffer);
  // The device chooses the memory, so a batch is gathered straight to where it is read or sent.
  brisk_status_t (*fill_buffer)(brisk_buffer_t* buffer, brisk_fill_fn* fill, void* context);
  brisk_status_t (*read_buffer)(const brisk_buffer_t* buffer, void* data);

  // `graph` is simplified and verified, and gone after the call. For `batch_count`, see
  // brisk_step_compile.
  brisk_status_t (*compile)(brisk_device_t* device, const brisk_graph_t* graph, int batch_count,
                            brisk_program_t** program);
  void (*destroy_program)(brisk_program_t* program);
  brisk_status_t (*run)(const brisk_call_t* call);
} brisk_device_methods_t;

struct brisk_device {
  const brisk_device_methods_t* methods;
  brisk_pool_t* pool;  // for all work on the host, so that input and kernels never compete
  char description[96];
};

struct brisk_buffer {
  brisk_device_t* device;
  brisk_type_t type;
};

// An argument or a result of a program.
typedef struct {
  brisk_type_t type;
  bool is_written;
} brisk_port_t;

struct brisk_program {
  brisk_device_t* device;
  int parameter_count;
  int output_count;
  brisk_port_t* ports;  // the parameters, then the outputs
};

// Like brisk_program_compile, with a hint: only the first `batch_count` arguments are new in each
// run. The others are weights, so a device may keep what it makes of them until they are written.
BRISK_MUST_USE brisk_status_t brisk_step_compile(brisk_device_t* device, const brisk_graph_t* graph,
                                                 int batch_count, brisk_program_t** program);

// Checking a call once is enough for running it many times.
BRISK_MUST_USE brisk_status_t brisk_call_check(const brisk_call_t* call, int argument_count,
                                               int result_count);

BRISK_MUST_USE static inline brisk_status_t brisk_call_run(const brisk_call_t* call) {
  return call->program->device->methods->run(call);
}

BRISK_MUST_USE static inline brisk_status_t brisk_buffer_fill(brisk_buffer_t* buffer,
                                                              brisk_fill_fn* fill, void* context) {
  return buffer->device->methods->fill_buffer(buffer, fill, context);
}

#endif  // BRISK_DEVICE_DEVICE_H_
