#include "cpu/program.h"

#include "base/allocator.h"
#include "cpu/control_flow/control_flow.h"
#include "cpu/control_flow/repetition.h"
#include "cpu/fusion/loop.h"
#include "cpu/passes/passes.h"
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
      BRISK_TRY(brisk_plan_control_flow(planner, group, &body, step));
      body->next_body = program->first_body;
      program->first_body = body;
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
    brisk_step_t* step = &program->steps[i];
    if (step->repeated && step->repeated->problem.repetition == BRISK_SAME_B) {
      step->prepared_offset = program->prepared_bytes;
      program->prepared_bytes += brisk_align(step->repeated->kept_bytes);
    }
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

typedef struct {
  const brisk_isa_t* isa;
  int threads;
  const brisk_repetition_t* repetitions;  // NULL unless it is a body
} target_t;

static brisk_status_t compile(const brisk_graph_t* graph, const target_t* target,
                              brisk_arena_t* temporaries, brisk_cpu_program_t* program) {
  bool is_tuned = target->isa->lanes != NULL;
  // The reference loops get the graph as it is, so that they check the passes too.
  BRISK_TRY(is_tuned ? brisk_cpu_optimize(graph, target->threads, target->repetitions != NULL,
                                          &program->graph)
                     : brisk_graph_simplify(graph, &program->graph));

  brisk_schedule_t schedule;
  BRISK_TRY(brisk_schedule_make(program->graph, is_tuned, temporaries, &schedule));
  brisk_planner_t planner = {target->isa, target->threads, &program->arena, schedule.sources, NULL};
  if (target->repetitions) {
    planner.repetitions =
        brisk_find_repetitions(program->graph, schedule.sources, target->repetitions, temporaries);
    if (!planner.repetitions) return brisk_out_of_memory("a program's steps");
  }
  BRISK_TRY(plan_steps(program, &schedule, &planner));
  brisk_memory_plan_t plan;
  BRISK_TRY(brisk_plan_memory(program->graph, schedule.sources, program->steps, program->step_count,
                              temporaries, &plan));
  return adopt_plan(program, &plan);
}

brisk_status_t brisk_cpu_body_create(const brisk_graph_t* graph, const brisk_isa_t* isa,
                                     int threads, const brisk_repetition_t* repetitions,
                                     brisk_cpu_program_t** body) {
  brisk_cpu_program_t* created = brisk_allocate(1, sizeof *created);
  if (!created) return brisk_out_of_memory("a program");
  brisk_arena_t temporaries = {0};
  brisk_status_t status =
      compile(graph, &(target_t){isa, threads, repetitions}, &temporaries, created);
  brisk_arena_release(&temporaries);
  if (status) {
    brisk_cpu_program_destroy(created);
    return status;
  }
  *body = created;
  return BRISK_OK;
}

brisk_status_t brisk_cpu_program_create(const brisk_graph_t* graph, const brisk_isa_t* isa,
                                        int threads, brisk_cpu_program_t** program) {
  return brisk_cpu_body_create(graph, isa, threads, NULL, program);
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
