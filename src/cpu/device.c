#include "cpu/device.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/allocator.h"
#include "base/host.h"
#include "base/integers.h"
#include "cpu/program.h"
#include "ir/type.h"

typedef struct {
  brisk_device_t base;
  const brisk_isa_t* isa;
  // Working memory, guarded by the pool. All programs share it, since only one runs at a time.
  void* memory;
  size_t memory_bytes;
} cpu_device_t;

typedef struct {
  brisk_buffer_t base;
  void* data;
} cpu_buffer_t;

static void* data_of(const brisk_buffer_t* buffer) { return ((const cpu_buffer_t*)buffer)->data; }

static brisk_status_t create_buffer(brisk_device_t* device, const brisk_type_t* type,
                                    brisk_buffer_t** buffer) {
  (void)device;
  size_t header = brisk_align(sizeof(cpu_buffer_t));
  cpu_buffer_t* created = brisk_allocate_aligned(header + brisk_type_bytes(type));
  if (!created) {
    return brisk_fail(BRISK_CODE_OUT_OF_MEMORY, "out of memory for %s, which takes %zu bytes",
                      brisk_type_name(type).text, brisk_type_bytes(type));
  }
  created->data = (char*)created + header;
  *buffer = &created->base;
  return BRISK_OK;
}

static void destroy_buffer(brisk_buffer_t* buffer) { brisk_free(buffer); }

static brisk_status_t fill_buffer(brisk_buffer_t* buffer, brisk_fill_fn* fill, void* context) {
  return fill(context, data_of(buffer));
}

typedef struct {
  char* target;
  const char* source;
  int64_t bytes;
} transfer_t;

enum { TRANSFER_TASK_BYTES = 1 << 18 };

static void transfer_task(void* context, int64_t task, int thread) {
  (void)thread;
  const transfer_t* transfer = context;
  int64_t start = task * TRANSFER_TASK_BYTES;
  memcpy(transfer->target + start, transfer->source + start,
         brisk_min(TRANSFER_TASK_BYTES, transfer->bytes - start));
}

// The target is mostly new memory, whose page faults cost more than the copy. Threads share both.
static brisk_status_t read_buffer(const brisk_buffer_t* buffer, void* data) {
  transfer_t transfer = {data, data_of(buffer), (int64_t)brisk_type_bytes(&buffer->type)};
  if (transfer.bytes <= TRANSFER_TASK_BYTES) {
    transfer_task(&transfer, 0, 0);
    return BRISK_OK;
  }
  brisk_pool_t* pool = buffer->device->pool;
  BRISK_TRY(brisk_pool_acquire(pool));
  brisk_pool_run(pool, brisk_ceil_div(transfer.bytes, TRANSFER_TASK_BYTES), transfer_task,
                 &transfer);
  brisk_pool_release(pool);
  return BRISK_OK;
}

static brisk_status_t compile(brisk_device_t* device, const brisk_graph_t* graph,
                              brisk_program_t** program) {
  brisk_cpu_program_t* created = NULL;
  BRISK_TRY(brisk_cpu_program_create(graph, ((cpu_device_t*)device)->isa,
                                     brisk_pool_threads(device->pool), &created));
  *program = &created->base;
  return BRISK_OK;
}

static void drop_memory(cpu_device_t* device) {
  brisk_free(device->memory);
  device->memory = NULL;
  device->memory_bytes = 0;
}

static void destroy_program(brisk_program_t* program) {
  cpu_device_t* device = (cpu_device_t*)program->device;
  size_t bytes = ((brisk_cpu_program_t*)program)->memory_bytes;
  brisk_cpu_program_destroy((brisk_cpu_program_t*)program);
  // The working memory goes with the program that set its size.
  brisk_status_t status = brisk_pool_acquire(device->base.pool);
  if (!status) {
    if (bytes == device->memory_bytes) drop_memory(device);
    brisk_pool_release(device->base.pool);
  }
  brisk_status_free(status);
}

static brisk_status_t reserve_memory(cpu_device_t* device, size_t bytes) {
  if (device->memory && device->memory_bytes >= bytes) return BRISK_OK;
  drop_memory(device);
  device->memory = brisk_allocate_aligned(bytes);
  if (!device->memory) {
    return brisk_fail(BRISK_CODE_OUT_OF_MEMORY,
                      "out of memory: the program needs %zu bytes for its temporaries", bytes);
  }
  device->memory_bytes = bytes;
  return BRISK_OK;
}

static brisk_status_t run_with_pool(cpu_device_t* device, const brisk_call_t* call) {
  const brisk_cpu_program_t* program = (const brisk_cpu_program_t*)call->program;
  BRISK_TRY(reserve_memory(device, program->memory_bytes));
  void** port = brisk_cpu_program_ports(program, device->memory);
  for (int i = 0; i < program->base.parameter_count; i++) *port++ = data_of(call->arguments[i]);
  for (int i = 0; i < program->base.output_count; i++) *port++ = data_of(call->results[i]);
  return brisk_cpu_program_run(program, device->memory, device->base.pool);
}

static brisk_status_t run(const brisk_call_t* call) {
  brisk_device_t* device = call->program->device;
  BRISK_TRY(brisk_pool_acquire(device->pool));
  brisk_status_t status = run_with_pool((cpu_device_t*)device, call);
  brisk_pool_release(device->pool);
  return status;
}

static void close_device(brisk_device_t* device) {
  brisk_pool_destroy(device->pool);
  drop_memory((cpu_device_t*)device);
  brisk_free(device);
}

static const brisk_device_methods_t methods = {
    close_device, create_buffer, destroy_buffer,  fill_buffer,
    read_buffer,  compile,       destroy_program, run,
};

static bool always(void) { return true; }

// Best first.
static const struct {
  brisk_isa_t isa;
  bool (*runs_here)(void);
} choices[] = {
#if defined(__x86_64__)
    {{"avx512", &brisk_dense_kernels_avx512, &brisk_lane_kernels_avx512}, brisk_host_has_avx512},
    {{"avx2", &brisk_dense_kernels_avx2, &brisk_lane_kernels_avx2}, brisk_host_has_avx2},
#elif defined(__aarch64__)
    {{"neon", &brisk_dense_kernels_neon, &brisk_lane_kernels_neon}, always},
#endif
    {{"generic", &brisk_dense_kernels_generic, &brisk_lane_kernels_generic}, always},
    {{"reference", NULL, NULL}, always},
};

static brisk_status_t choose_isa(const char* name, const brisk_isa_t** isa) {
  char offered[64] = "";
  size_t length = 0;
  for (int i = 0; i < BRISK_COUNT_OF(choices); i++) {
    if (!choices[i].runs_here()) continue;
    *isa = &choices[i].isa;
    if (!name || strcmp(name, (*isa)->name) == 0) return BRISK_OK;
    length += snprintf(offered + length, sizeof offered - length, "%s%s", length ? ", " : "",
                       (*isa)->name);
  }
  return brisk_fail(BRISK_CODE_UNAVAILABLE, "BRISK_ISA is '%s', but the choices here are %s", name,
                    offered);
}

brisk_status_t brisk_cpu_options_from_environment(brisk_cpu_options_t* options) {
  const char* isa = getenv("BRISK_ISA");
  const char* threads = getenv("BRISK_THREADS");
  *options = (brisk_cpu_options_t){.isa = isa && *isa ? isa : NULL};
  if (!threads || !*threads) return BRISK_OK;
  char* end = NULL;
  long count = strtol(threads, &end, 10);
  if (*end || count < 1 || count > BRISK_MAX_THREADS) {
    return brisk_fail(BRISK_CODE_INVALID_ARGUMENT,
                      "BRISK_THREADS must be a whole number from 1 to %d, got '%s'",
                      BRISK_MAX_THREADS, threads);
  }
  options->threads = (int)count;
  return BRISK_OK;
}

brisk_status_t brisk_cpu_device_create(const brisk_cpu_options_t* options,
                                       brisk_device_t** device) {
  const brisk_isa_t* isa = NULL;
  BRISK_TRY(choose_isa(options->isa, &isa));
  int threads = options->threads;
  if (threads == 0) threads = (int)brisk_min(brisk_host_processor_count(), BRISK_MAX_THREADS);
  brisk_pool_t* pool = NULL;
  BRISK_TRY(brisk_pool_create(threads, &pool));
  cpu_device_t* created = brisk_allocate(1, sizeof *created);
  if (!created) {
    brisk_pool_destroy(pool);
    return brisk_out_of_memory("a device");
  }
  *created = (cpu_device_t){.base = {.methods = &methods, .pool = pool}, .isa = isa};
  (void)snprintf(created->base.description, sizeof created->base.description,
                 "cpu (%s, %d thread%s)", isa->name, threads, threads == 1 ? "" : "s");
  *device = &created->base;
  return BRISK_OK;
}
