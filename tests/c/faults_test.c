// Allocations that fail, and graphs at and past the limits. The sanitizers see to leaks and
// crashes.
#include <pthread.h>

#include "base/allocator.h"
#include "harness.h"
#include "ir/type.h"

typedef void build_fn(brisk_graph_t* graph, brisk_graph_t* body);

// Zeros in, to a loss, and a step down its gradient for each float parameter but the first.
static void descend(brisk_graph_t* graph, brisk_value_t result) {
  const brisk_type_t* type = &brisk_graph_node(graph, result)->type;
  brisk_axes_t axes = brisk_axes_range(0, type->rank);
  brisk_value_t loss = brisk_build(graph, BRISK_OP_REDUCE_SUM, result, brisk_axes_list(&axes));
  brisk_graph_output(graph, loss);
  for (int i = 1; i < graph->parameters.count; i++) {
    brisk_value_t weight = graph->parameters.at[i]->value;
    brisk_value_t gradient = BRISK_NO_VALUE;
    brisk_graph_gradient(graph, loss, &weight, 1, &gradient);
    brisk_graph_update(graph, weight, brisk_graph_binary(graph, BRISK_OP_SUB, weight, gradient));
  }
}

static brisk_value_t product(brisk_graph_t* graph, brisk_value_t a, brisk_value_t b) {
  brisk_ints_t axes[] = {BRISK_NO_INTS, BRISK_NO_INTS, BRISK_INTS(1), BRISK_INTS(0)};
  return brisk_graph_apply(graph, BRISK_OP_DOT, (brisk_value_t[]){a, b}, 2, axes, 4);
}

// Large enough for Winograd's algorithm.
static void build_convolution(brisk_graph_t* graph, brisk_graph_t* body) {
  (void)body;
  brisk_value_t inputs[] = {brisk_graph_parameter(graph, F32(2, 12, 12, 32)),
                            brisk_graph_parameter(graph, F32(3, 3, 32, 32))};
  brisk_ints_t ones = BRISK_INTS(1, 1);
  brisk_ints_t zeros = BRISK_INTS(0, 0);
  brisk_ints_t twos = BRISK_INTS(2, 2);
  brisk_value_t y = brisk_graph_apply(graph, BRISK_OP_CONV, inputs, 2,
                                      (brisk_ints_t[]){ones, ones, ones, ones, BRISK_INTS(1)}, 5);
  y = brisk_graph_unary(graph, BRISK_OP_RELU, y);
  descend(graph, brisk_graph_apply(graph, BRISK_OP_WINDOW_MAX, &y, 1,
                                   (brisk_ints_t[]){twos, zeros, zeros, ones, twos}, 5));
}

// With a product that is hoisted out of the loop, and one that stays.
static void build_recurrence(brisk_graph_t* graph, brisk_graph_t* body) {
  brisk_value_t x = brisk_graph_parameter(body, F32(4, 8));
  brisk_value_t state = brisk_graph_parameter(body, F32(4, 8));
  brisk_value_t w = brisk_graph_parameter(body, F32(8, 8));
  brisk_value_t sum =
      brisk_graph_binary(body, BRISK_OP_ADD, product(body, x, w), product(body, state, w));
  brisk_graph_update(body, state, brisk_graph_unary(body, BRISK_OP_TANH, sum));
  brisk_value_t inputs[] = {brisk_graph_parameter(graph, F32(3, 4, 8)),
                            brisk_build_full(graph, F32(4, 8), 0),
                            brisk_graph_parameter(graph, F32(8, 8))};
  brisk_ints_t attributes[] = {BRISK_INTS(3), BRISK_INTS(1), BRISK_INTS(0)};
  brisk_value_t scan = brisk_graph_apply_body(graph, BRISK_OP_SCAN, body, inputs, 3, attributes, 3);
  descend(graph, brisk_build_loop_result(graph, scan, BRISK_LOOP_FINAL, 1));
}

static void build_embedding(brisk_graph_t* graph, brisk_graph_t* body) {
  (void)body;
  brisk_value_t ids = brisk_graph_parameter(graph, TYPE(BRISK_INT32, 6, 1));
  brisk_ints_t range[] = {BRISK_INTS(0), BRISK_INTS(5)};
  brisk_value_t checked = brisk_graph_apply(graph, BRISK_OP_CHECK_RANGE, &ids, 1, range, 2);
  brisk_value_t table = brisk_graph_parameter(graph, F32(5, 8));
  brisk_value_t rows = brisk_graph_binary(graph, BRISK_OP_GATHER, table, checked);
  brisk_graph_output(graph, brisk_build(graph, BRISK_OP_ARGSORT, rows, BRISK_INTS(1)));
  descend(graph, brisk_build(graph, BRISK_OP_CUMSUM, rows, BRISK_INTS(0)));
}

static brisk_status_t run_on_zeros(brisk_device_t* device, const brisk_graph_t* graph,
                                   const brisk_program_t* program) {
  static const char zeros[1 << 16];
  brisk_buffer_t* buffers[MAX_TENSORS] = {0};
  int inputs = graph->parameters.count;
  int count = inputs + graph->outputs.count;
  brisk_status_t status = BRISK_OK;
  for (int i = 0; !status && i < count; i++) {
    const brisk_node_t* node = i < inputs ? graph->parameters.at[i] : graph->outputs.at[i - inputs];
    status = brisk_buffer_create(device, &node->type, &buffers[i]);
    if (!status) status = brisk_buffer_write(buffers[i], zeros, brisk_type_bytes(&node->type));
  }
  if (!status)
    status = brisk_program_run(program, buffers, inputs, buffers + inputs, count - inputs);
  for (int i = 0; i < count; i++) brisk_buffer_destroy(buffers[i]);
  return status;
}

static brisk_status_t build_compile_and_run(build_fn* build, brisk_device_t* device) {
  brisk_graph_t* graph = NULL;
  brisk_graph_t* body = NULL;
  brisk_program_t* program = NULL;
  brisk_status_t status = brisk_graph_create(&graph);
  if (!status) status = brisk_graph_create(&body);
  if (!status) build(graph, body);
  if (!status) status = brisk_program_compile(device, graph, &program);
  if (!status) status = run_on_zeros(device, graph, program);
  brisk_program_destroy(program);
  brisk_graph_destroy(body);
  brisk_graph_destroy(graph);
  return status;
}

static build_fn* const builds[] = {build_convolution, build_recurrence, build_embedding};

static void test_any_allocation_of_any_kind_of_step_may_fail(void** state) {
  (void)state;
  brisk_device_t* device = tuned_devices()[1];
  for (int i = 0; i < BRISK_COUNT_OF(builds); i++) {
    for (int64_t successes = 0;; successes++) {
      brisk_allocator_fail_after(successes);
      brisk_status_t status = build_compile_and_run(builds[i], device);
      if (brisk_allocator_fail_after(-1) >= 0) {
        expect_ok(status);
        assert_true(successes > 50);
        break;
      }
      expect_failure(status, BRISK_CODE_OUT_OF_MEMORY, "out of memory");
    }
  }
}

static void* run_each_kind(void* device) {
  brisk_status_t status = BRISK_OK;
  for (int i = 0; !status && i < 4 * BRISK_COUNT_OF(builds); i++) {
    status = build_compile_and_run(builds[i % BRISK_COUNT_OF(builds)], device);
  }
  return status;
}

// For ThreadSanitizer, under `make soak`.
static void test_threads_compile_and_run_on_one_device(void** state) {
  (void)state;
  pthread_t threads[3];
  for (int i = 0; i < BRISK_COUNT_OF(threads); i++) {
    assert_int_equal(pthread_create(&threads[i], NULL, run_each_kind, tuned_devices()[1]), 0);
  }
  for (int i = 0; i < BRISK_COUNT_OF(threads); i++) {
    void* status = NULL;
    assert_int_equal(pthread_join(threads[i], &status), 0);
    expect_ok(status);
  }
}

// Each level scans the one below it `uses` times. Gives the first error, or else the top level.
static brisk_status_t nest(int levels, int uses, brisk_graph_t** top) {
  brisk_graph_t* body = NULL;
  brisk_status_t status = BRISK_OK;
  for (int level = 0; !status && level <= levels; level++) {
    expect_ok(brisk_graph_create(top));
    brisk_value_t parameter = brisk_graph_parameter(*top, F32(2));
    brisk_value_t x = brisk_graph_unary(*top, BRISK_OP_TANH, parameter);
    for (int use = 0; body && use < uses; use++) {
      brisk_ints_t once[] = {BRISK_INTS(1), BRISK_INTS(0), BRISK_INTS(0)};
      brisk_value_t scan = brisk_graph_apply_body(*top, BRISK_OP_SCAN, body, &x, 1, once, 3);
      x = brisk_build_loop_result(*top, scan, BRISK_LOOP_FINAL, 0);
    }
    brisk_graph_update(*top, parameter, x);
    status = brisk_graph_take_status(*top);
    brisk_graph_destroy(body);
    body = *top;
  }
  if (status) brisk_graph_destroy(body);
  return status;
}

static void expect_to_run(brisk_graph_t* graph) {
  brisk_program_t* program = NULL;
  expect_ok(brisk_program_compile(tuned_devices()[0], graph, &program));
  expect_ok(run_on_zeros(tuned_devices()[0], graph, program));
  brisk_program_destroy(program);
  brisk_graph_destroy(graph);
}

static void test_loops_nest_to_their_limit_and_no_further(void** state) {
  (void)state;
  brisk_graph_t* graph = NULL;
  expect_ok(nest(BRISK_MAX_DEPTH, 1, &graph));
  expect_to_run(graph);
  expect_failure(nest(BRISK_MAX_DEPTH + 1, 1, &graph), BRISK_CODE_INVALID_ARGUMENT, "32 deep");
  // Compiling this would take 2^32 bodies.
  expect_failure(nest(BRISK_MAX_DEPTH, 2, &graph), BRISK_CODE_INVALID_ARGUMENT, "ops in all");
}

static void* run_long_chain(void* unused) {
  brisk_graph_t* graph = NULL;
  expect_ok(brisk_graph_create(&graph));
  brisk_value_t x = brisk_graph_parameter(graph, F32(4));
  brisk_value_t w = brisk_graph_parameter(graph, F32(4));
  for (int i = 0; i < 2000; i++) {
    x = brisk_graph_unary(graph, BRISK_OP_TANH, brisk_graph_binary(graph, BRISK_OP_ADD, x, w));
  }
  descend(graph, x);
  expect_to_run(graph);
  return unused;
}

static void test_a_long_chain_needs_no_deep_stack(void** state) {
  (void)state;
  pthread_attr_t small;
  pthread_t thread;
  assert_true(pthread_attr_init(&small) == 0 && pthread_attr_setstacksize(&small, 512 << 10) == 0);
  assert_int_equal(pthread_create(&thread, &small, run_long_chain, NULL), 0);
  assert_true(pthread_join(thread, NULL) == 0 && pthread_attr_destroy(&small) == 0);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(test_any_allocation_of_any_kind_of_step_may_fail),
      cmocka_unit_test(test_threads_compile_and_run_on_one_device),
      cmocka_unit_test(test_loops_nest_to_their_limit_and_no_further),
      cmocka_unit_test(test_a_long_chain_needs_no_deep_stack),
  };
  return cmocka_run_group_tests(tests, NULL, close_devices);
}
