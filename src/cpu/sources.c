#include "cpu/sources.h"

#include "cpu/fusion/opcodes.h"
#include "ir/narrow.h"
#include "ir/op_table.h"
#include "ir/type.h"

typedef enum { NEEDS_NOTHING, NEEDS_DENSE, NEEDS_WHOLE, NEEDS_BYTES } need_t;

static void find_needs(const brisk_graph_t* graph, need_t* needs) {
  for (int value = 0; value < graph->nodes.count; value++) {
    const brisk_node_t* node = graph->nodes.at[value];
    if (brisk_node_is_fusable(node) || brisk_node_is_copy(node)) continue;
    bool reads_bytes = brisk_node_multiplies_int8(node);
    for (int i = 0; i < node->input_count; i++) {
      const brisk_node_t* operand = node->inputs[i];
      needs[operand->value] = reads_bytes ? NEEDS_BYTES : NEEDS_DENSE;
      if (reads_bytes) needs[operand->inputs[0]->value] = NEEDS_DENSE;
    }
  }
  for (int i = 0; i < graph->outputs.count; i++) needs[graph->outputs.at[i]->value] = NEEDS_WHOLE;
  for (int i = 0; i < graph->updates.count; i++) {
    if (graph->updates.at[i]) needs[graph->updates.at[i]->value] = NEEDS_WHOLE;
  }
}

static bool meets(const brisk_source_t* source, need_t need) {
  if (need == NEEDS_NOTHING) return true;
  if (!brisk_layout_is_dense(&source->layout)) return false;
  return need == NEEDS_DENSE ||
         brisk_layout_elements(&source->layout) == brisk_type_elements(&source->base->type);
}

brisk_source_t* brisk_find_sources(const brisk_graph_t* graph, bool is_tuned,
                                   brisk_arena_t* arena) {
  brisk_source_t* sources = brisk_arena_allocate(arena, graph->nodes.count, sizeof *sources);
  need_t* needs = brisk_arena_allocate(arena, graph->nodes.count, sizeof *needs);
  if (!sources || !needs) return NULL;
  find_needs(graph, needs);
  for (int value = 0; value < graph->nodes.count; value++) {
    const brisk_node_t* node = graph->nodes.at[value];
    sources[value] = (brisk_source_t){node, brisk_layout_dense(&node->type)};
    if (is_tuned && needs[value] == NEEDS_BYTES) sources[value] = sources[node->inputs[0]->value];
    if (!is_tuned || brisk_node_family(node) != BRISK_FAMILY_VIEW) continue;
    brisk_source_t view = sources[node->inputs[0]->value];
    if (brisk_layout_view(&view.layout, node) && meets(&view, needs[value])) sources[value] = view;
  }
  return sources;
}
