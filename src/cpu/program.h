// Compiling a graph into steps with a memory plan, and running them.
#ifndef BRISK_CPU_PROGRAM_H_
#define BRISK_CPU_PROGRAM_H_

#include "cpu/memory_plan.h"
#include "device/device.h"

typedef struct {
  brisk_program_t base;
  brisk_graph_t* graph;  // holds the constants, and the nodes that steps point to
  brisk_arena_t arena;   // holds the rest
  brisk_step_t* steps;
  int step_count;
  brisk_place_t* places;  // of every access of every step, in order
  brisk_move_t* moves;
  int move_count;
  // A run's working memory: the temporaries, the steps' scratch, then one step's pointers.
  size_t scratch_offset;
  size_t pointers_offset;
  size_t memory_bytes;
} brisk_cpu_program_t;

typedef struct {
  brisk_buffer_t base;
  void* data;
} brisk_cpu_buffer_t;

BRISK_MUST_USE brisk_status_t brisk_cpu_program_create(const brisk_graph_t* graph,
                                                       const brisk_isa_t* isa, int threads,
                                                       brisk_cpu_program_t** program);
void brisk_cpu_program_destroy(brisk_cpu_program_t* program);

// The device's pool must be held. `memory` is aligned, and of the size that the program needs.
BRISK_MUST_USE brisk_status_t brisk_cpu_program_run(const brisk_call_t* call, void* memory);

#endif  // BRISK_CPU_PROGRAM_H_
