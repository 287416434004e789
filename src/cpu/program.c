#include "cpu/program.h"

#include <string.h>

#include "base/allocator.h"
#include "cpu/control_flow.h"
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
    const brisk_node_t* node = group->first->node;
    brisk_step_t* step = &program->steps[i];
    if (node->body) {
      brisk_cpu_program_t* body = NULL;
      BRISK_TRY(brisk_cpu_program_create(node->body, planner->isa, planner->threads, &body));
      body->next_body = program->first_body;
      program->first_body = body;
      BRISK_TRY(brisk_plan_control_flow(planner, group, body, step));
    } else {
      BRISK_TRY(group->is_fused_loop ? brisk_plan_loop(planner, schedule, group, step)
                                     : brisk_plan_node(planner, node, step));
    }
  }
  return BRISK_OK;
}

static brisk_status_t adopt_plan(brisk_cpu_program_t* program, const brisk_memory_plan_t* plan) {
  size_t port_count = program->graph->parameters.count + program->graph->outputs.count;
  size_t access_count = 0;
  size_t scratch_bytes = 0;
  for (int i = 0; i < program->step_count; i++) {
    const brisk_step_t* step = &program->steps[i];
    access_count += step->access_count;
    program->can_fail |= step->can_fail;
    if (step->scratch_bytes > scratch_bytes) scratch_bytes = step->scratch_bytes;
  }
  program->scratch_offset = plan->arena_bytes;
  program->pointers_offset = program->scratch_offset + brisk_align(scratch_bytes);
  program->memory_bytes = program->pointers_offset + (port_count + access_count) * sizeof(void*);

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
  while (program->first_body) {
    brisk_cpu_program_t* body = program->first_body;
    program->first_body = body->next_body;
    brisk_cpu_program_destroy(body);
  }
  brisk_graph_destroy(program->graph);
  brisk_arena_release(&program->arena);
  brisk_free(program);
}

static void* address_of(const brisk_place_t* place, void* const* ports, char* memory) {
  if (place->port == BRISK_IN_ARENA) return memory + place->offset;
  return (char*)(place->port == BRISK_IN_CONSTANT ? place->constant : ports[place->port]) +
         place->offset;
}

brisk_status_t brisk_cpu_program_run(const brisk_cpu_program_t* program, void* memory,
                                     brisk_pool_t* pool) {
  brisk_workspace_t workspace = {pool, (char*)memory + program->scratch_offset, NULL};
  void** ports = brisk_cpu_program_ports(program, memory);
  void** data = ports + program->graph->parameters.count + program->graph->outputs.count;
  const brisk_place_t* place = program->places;
  for (int s = 0; s < program->step_count; s++) {
    const brisk_step_t* step = &program->steps[s];
    for (int i = 0; i < step->access_count; i++) data[i] = address_of(place++, ports, memory);
    BRISK_TRY(step->run(step->plan, data, &workspace));
  }
  for (int i = 0; i < program->move_count; i++) {
    const brisk_move_t* move = &program->moves[i];
    memcpy(address_of(&move->to, ports, memory), address_of(&move->from, ports, memory),
           move->bytes);
  }
  return BRISK_OK;
}
