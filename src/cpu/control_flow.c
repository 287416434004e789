#include "cpu/control_flow.h"

#include <string.h>

#include "base/allocator.h"
#include "ir/type.h"

enum { UNUSED = -1 };

// One parameter or output of the body. The step's accesses are its inputs, then its results.
typedef struct {
  size_t bytes;
  int final;  // the accesses that take its results, or UNUSED
  int stacked;
  bool is_in_scratch;  // state, and an output that nothing reads
  size_t scratch_offset;
} port_t;

typedef struct {
  const brisk_node_t* node;
  const brisk_cpu_program_t* body;  // its working memory opens the scratch
  port_t* ports;
  int port_count;
} plan_t;

static brisk_status_t run_scan(const plan_t* plan, void* const* data, void** ports,
                               const brisk_workspace_t* workspace) {
  const brisk_node_t* node = plan->node;
  int64_t length = brisk_node_int(node, BRISK_SCAN_LENGTH);
  int64_t sequences = brisk_node_int(node, BRISK_SCAN_SEQUENCES);
  for (int64_t turn = 0; turn < length; turn++) {
    int64_t slice = brisk_node_int(node, BRISK_SCAN_REVERSE) ? length - 1 - turn : turn;
    for (int i = 0; i < plan->port_count; i++) {
      const port_t* port = &plan->ports[i];
      if (i < sequences) ports[i] = (char*)data[i] + slice * port->bytes;
      if (port->stacked == UNUSED) continue;
      char* place = (char*)data[port->stacked] + slice * port->bytes;
      if (i < node->input_count) {
        memcpy(place, ports[i], port->bytes);
      } else {
        ports[i] = place;
      }
    }
    BRISK_TRY(brisk_cpu_program_run(plan->body, workspace->scratch, workspace->pool));
  }
  return BRISK_OK;
}

static brisk_status_t run(const void* context, void* const* data,
                          const brisk_workspace_t* workspace) {
  const plan_t* plan = context;
  int inputs = plan->node->input_count;
  void** ports = brisk_cpu_program_ports(plan->body, workspace->scratch);
  for (int i = 0; i < plan->port_count; i++) {
    const port_t* port = &plan->ports[i];
    if (port->is_in_scratch) {
      ports[i] = (char*)workspace->scratch + port->scratch_offset;
      if (i < inputs) memcpy(ports[i], data[i], port->bytes);
    } else if (i < inputs) {
      ports[i] = data[i];
    }
  }
  if (plan->node->op == BRISK_OP_SCAN) {
    BRISK_TRY(run_scan(plan, data, ports, workspace));
  } else {
    while (*(const uint8_t*)ports[0]) {
      BRISK_TRY(brisk_cpu_program_run(plan->body, workspace->scratch, workspace->pool));
    }
  }
  for (int i = 0; i < inputs; i++) {
    const port_t* port = &plan->ports[i];
    if (port->final != UNUSED) memcpy(data[port->final], ports[i], port->bytes);
  }
  return BRISK_OK;
}

// Simplifying has left at most one node for each result.
static void connect_results(const brisk_group_t* group, port_t* ports, brisk_step_t* step) {
  for (const brisk_member_t* member = group->first->next; member; member = member->next) {
    int64_t kind = brisk_node_int(member->node, BRISK_RESULT_KIND);
    port_t* port = &ports[brisk_node_int(member->node, BRISK_RESULT_INDEX)];
    if (kind == BRISK_LOOP_OUTPUTS) port += group->first->node->input_count;
    *(kind == BRISK_LOOP_FINAL ? &port->final : &port->stacked) = step->access_count;
    step->accesses[step->access_count++] =
        (brisk_access_t){.value = member->node->value, .is_write = true};
  }
}

brisk_status_t brisk_plan_control_flow(const brisk_planner_t* planner, const brisk_group_t* group,
                                       const brisk_cpu_program_t* body, brisk_step_t* step) {
  const brisk_node_t* node = group->first->node;
  const brisk_graph_t* graph = body->graph;
  int inputs = node->input_count;
  int port_count = inputs + graph->outputs.count;
  plan_t* plan = brisk_arena_allocate(planner->arena, 1, sizeof *plan);
  port_t* ports = brisk_arena_allocate(planner->arena, port_count, sizeof *ports);
  brisk_access_t* accesses =
      brisk_arena_allocate(planner->arena, 2 * inputs + port_count, sizeof *accesses);
  if (!plan || !ports || !accesses) return brisk_out_of_memory("a program's steps");
  *plan = (plan_t){node, body, ports, port_count};
  *step =
      (brisk_step_t){run, plan, inputs, accesses, brisk_align(body->memory_bytes), body->can_fail};

  for (int i = 0; i < port_count; i++) {
    const brisk_node_t* value =
        i < inputs ? graph->parameters.at[i] : graph->outputs.at[i - inputs];
    ports[i] =
        (port_t){.bytes = brisk_type_bytes(&value->type), .final = UNUSED, .stacked = UNUSED};
    if (i < inputs) accesses[i] = brisk_read_of(planner, node->inputs[i]);
  }
  connect_results(group, ports, step);
  for (int i = 0; i < port_count; i++) {
    ports[i].is_in_scratch = i < inputs ? graph->updates.at[i] != NULL : ports[i].stacked == UNUSED;
    ports[i].scratch_offset = step->scratch_bytes;
    if (ports[i].is_in_scratch) step->scratch_bytes += brisk_align(ports[i].bytes);
  }
  return BRISK_OK;
}
