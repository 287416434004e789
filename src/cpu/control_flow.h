// A scan or a while loop as one step, which runs the program of its body once for each turn.
#ifndef BRISK_CPU_CONTROL_FLOW_H_
#define BRISK_CPU_CONTROL_FLOW_H_

#include "cpu/fusion/schedule.h"
#include "cpu/program.h"

// `body` must outlive the step.
BRISK_MUST_USE brisk_status_t brisk_plan_control_flow(const brisk_planner_t* planner,
                                                      const brisk_group_t* group,
                                                      const brisk_cpu_program_t* body,
                                                      brisk_step_t* step);

#endif  // BRISK_CPU_CONTROL_FLOW_H_
