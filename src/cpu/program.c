#include "cpu/program.h"

#include <string.h>

#include "base/allocator.h"
#include "cpu/fusion/loop.h"
#include "cpu/legalize.h"
#include "passes/simplify.h"

static brisk_status_t plan_steps(brisk_cpu_program_t* program, const brisk_schedule_t* schedule,
                                 const brisk_planner_t* planner) {
  program->step_count = schedule->group_count;
  program->steps = brisk_arena_allocate(&program->arena, program->step_count, sizeof(brisk_step_t));
  if (!program->steps) return brisk_out_of_memory("a program's steps");
  for (int i = 0; i < program->step_count; i++) {
    const brisk_group_t* group = schedule->groups[i];
    BRISK_TRY(group->is_loop ? brisk_plan_loop(planner, schedule, group, &program->steps[i])
                             : brisk_plan_node(planner, group->first->node, &program->steps[i]));
  }
  return BRISK_OK;
}

static brisk_status_t adopt_plan(brisk_cpu_program_t* program, const brisk_memory_plan_t* plan) {
  size_t access_count = 0;
  size_t scratch_bytes = 0;
  for (int i = 0; i < program->step_count; i++) {
    const brisk_step_t* step = &program->steps[i];
    access_count += step->access_count;
    if (step->scratch_bytes > scratch_bytes) scratch_bytes = step->scratch_bytes;
  }
  program->scratch_offset = plan->arena_bytes;
  program->pointers_offset = program->scratch_offset + brisk_align(scratch_bytes);
  program->memory_bytes = program->pointers_offset + access_count * sizeof(void*);

  program->places = brisk_arena_allocate(&program->arena, access_count, sizeof(brisk_place_t));
  program->moves =
      brisk_arena_copy(&program->arena, plan->moves, plan->move_count, sizeof(brisk_move_t));
  program->move_count = plan->move_count;
  if (!program->places || !program->moves) return brisk_out_of_memory("a memory plan");
  brisk_place_t* place = program->places;
  for (const brisk_step_t* step = program->steps; step < program->steps + program->step_count;
       step++) {
    for (int i = 0; i < step->access_count; i++, place++) {
      *place = plan->places[step->accesses[i].value];
      place->offset += step->accesses[i].offset;
    }
  }
  return BRISK_OK;
}

static brisk_status_t compile(const brisk_graph_t* graph, const brisk_isa_t* isa, int threads,
                              brisk_arena_t* temporaries, brisk_cpu_program_t* program) {
  bool is_tuned = isa->lanes != NULL;
  // The reference loops get the graph as it is, so that they check legalizing too.
  brisk_graph_t* legal = NULL;
  if (is_tuned) BRISK_TRY(brisk_cpu_legalize(graph, &legal));
  brisk_status_t status = brisk_graph_simplify(legal ? legal : graph, &program->graph);
  brisk_graph_destroy(legal);
  BRISK_TRY(status);

  brisk_schedule_t schedule;
  BRISK_TRY(brisk_schedule_make(program->graph, is_tuned, temporaries, &schedule));
  brisk_planner_t planner = {isa, threads, &program->arena, schedule.sources};
  BRISK_TRY(plan_steps(program, &schedule, &planner));
  brisk_memory_plan_t plan;
  BRISK_TRY(brisk_plan_memory(program->graph, schedule.sources, program->steps, program->step_count,
                              temporaries, &plan));
  return adopt_plan(program, &plan);
}

brisk_status_t brisk_cpu_program_create(const brisk_graph_t* graph, const brisk_isa_t* isa,
                                        int threads, brisk_cpu_program_t** program) {
  brisk_cpu_program_t* created = brisk_allocate(1, sizeof *created);
  if (!created) return brisk_out_of_memory("a program");
  brisk_arena_t temporaries = {0};
  brisk_status_t status = compile(graph, isa, threads, &temporaries, created);
  brisk_arena_release(&temporaries);
  if (status) {
    brisk_cpu_program_destroy(created);
    return status;
  }
  *program = created;
  return BRISK_OK;
}

void brisk_cpu_program_destroy(brisk_cpu_program_t* program) {
  brisk_graph_destroy(program->graph);
  brisk_arena_release(&program->arena);
  brisk_free(program);
}

static void* address_of(const brisk_place_t* place, const brisk_call_t* call, char* memory) {
  if (place->port == BRISK_IN_ARENA) return memory + place->offset;
  if (place->port == BRISK_IN_CONSTANT) return (char*)place->constant + place->offset;
  int result = place->port - call->program->parameter_count;
  const brisk_buffer_t* buffer = result < 0 ? call->arguments[place->port] : call->results[result];
  return (char*)((const brisk_cpu_buffer_t*)buffer)->data + place->offset;
}

brisk_status_t brisk_cpu_program_run(const brisk_call_t* call, void* memory) {
  const brisk_cpu_program_t* program = (const brisk_cpu_program_t*)call->program;
  brisk_workspace_t workspace = {program->base.device->pool,
                                 (char*)memory + program->scratch_offset};
  void** data = (void**)((char*)memory + program->pointers_offset);
  const brisk_place_t* place = program->places;
  for (const brisk_step_t* step = program->steps; step < program->steps + program->step_count;
       step++) {
    for (int i = 0; i < step->access_count; i++) data[i] = address_of(place++, call, memory);
    BRISK_TRY(step->run(step->plan, data, &workspace));
  }
  for (int i = 0; i < program->move_count; i++) {
    const brisk_move_t* move = &program->moves[i];
    memcpy(address_of(&move->to, call, memory), address_of(&move->from, call, memory), move->bytes);
  }
  return BRISK_OK;
}
