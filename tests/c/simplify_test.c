#include "passes/simplify.h"

#include "harness.h"

// Ends the trial.
static void expect_simplified(trial_t* trial, const char* expected) {
  brisk_graph_t* simplified = NULL;
  char* text = NULL;
  expect_ok(brisk_graph_simplify(trial->graph, &simplified));
  expect_ok(brisk_graph_print(simplified, &text));
  assert_string_equal(text, expected);
  brisk_string_free(text);
  brisk_graph_destroy(simplified);
  trial_end(trial);
}

static brisk_value_t number(const trial_t* trial, double value) {
  return brisk_graph_scalar(trial->graph, BRISK_FLOAT32, value);
}

static void test_dead_and_repeated_ops_go(void** state) {
  (void)state;
  trial_t trial = trial_begin();
  brisk_graph_t* graph = trial.graph;
  brisk_value_t x = real_input(&trial, F32(2), 0, 1);
  brisk_graph_unary(graph, BRISK_OP_LOG, x);
  brisk_value_t first = brisk_graph_unary(graph, BRISK_OP_EXP, x);
  brisk_value_t second =
      brisk_graph_unary(graph, BRISK_OP_EXP, brisk_graph_unary(graph, BRISK_OP_STOP_GRADIENT, x));
  brisk_graph_output(graph, brisk_graph_binary(graph, BRISK_OP_SUB, first, second));
  expect_simplified(&trial,
                    "%0: float32[2] = parameter(0)\n"
                    "%1: float32[2] = exp(%0)\n"
                    "%2: float32[2] = sub(%1, %1)\n"
                    "output %2\n");
}

static void test_constants_fold_through_broadcasts(void** state) {
  (void)state;
  trial_t trial = trial_begin();
  brisk_graph_t* graph = trial.graph;
  brisk_value_t x = real_input(&trial, F32(2, 3), 0, 1);
  brisk_value_t one = brisk_graph_binary(graph, BRISK_OP_SUB, brisk_build_full(graph, F32(3), 3),
                                         number(&trial, 2));
  brisk_graph_update(graph, x, brisk_graph_binary(graph, BRISK_OP_MUL, one, x));
  brisk_graph_output(graph, brisk_graph_binary(graph, BRISK_OP_POW, x, number(&trial, 2)));
  expect_simplified(&trial,
                    "%0: float32[2,3] = parameter(0)\n"
                    "%1: float32[2,3] = mul(%0, %0)\n"
                    "output %1\n");
}

static void test_views_merge_and_arithmetic_moves_ahead_of_them(void** state) {
  (void)state;
  trial_t trial = trial_begin();
  brisk_graph_t* graph = trial.graph;
  brisk_value_t x = real_input(&trial, F32(2, 3, 4), 0, 1);
  brisk_value_t turned = x;
  for (int i = 0; i < 2; i++)
    turned = brisk_build(graph, BRISK_OP_TRANSPOSE, turned, BRISK_INTS(1, 2, 0));
  brisk_graph_output(graph, turned);
  brisk_value_t wide = brisk_build_broadcast(graph, x, BRISK_INTS(2, 3, 5, 4), BRISK_INTS(0, 1, 3));
  wide = brisk_build_broadcast(graph, wide, BRISK_INTS(6, 2, 3, 5, 4), BRISK_INTS(1, 2, 3, 4));
  brisk_graph_output(graph, brisk_graph_unary(graph, BRISK_OP_EXP, wide));
  expect_simplified(&trial,
                    "%0: float32[2,3,4] = parameter(0)\n"
                    "%1: float32[4,2,3] = transpose(%0; axes=[2,0,1])\n"
                    "%2: float32[2,3,4] = exp(%0)\n"
                    "%3: float32[6,2,3,5,4] = broadcast(%2; shape=[6,2,3,5,4], axes=[1,2,4])\n"
                    "output %1\n"
                    "output %3\n");
}

// x * 0 is NaN for an infinite x, and -0 + 0 is 0.
static void test_zero_is_no_identity_for_floats(void** state) {
  (void)state;
  trial_t trial = trial_begin();
  brisk_value_t x = real_input(&trial, SCALAR(BRISK_FLOAT32), 0, 1);
  brisk_value_t product = brisk_graph_binary(trial.graph, BRISK_OP_MUL, x, number(&trial, 0));
  brisk_graph_output(trial.graph,
                     brisk_graph_binary(trial.graph, BRISK_OP_ADD, product, number(&trial, 0)));
  expect_simplified(&trial,
                    "%0: float32[] = parameter(0)\n"
                    "%1: float32[] = constant(0)\n"
                    "%2: float32[] = mul(%0, %1)\n"
                    "%3: float32[] = add(%2, %1)\n"
                    "output %3\n");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(test_dead_and_repeated_ops_go),
      cmocka_unit_test(test_constants_fold_through_broadcasts),
      cmocka_unit_test(test_views_merge_and_arithmetic_moves_ahead_of_them),
      cmocka_unit_test(test_zero_is_no_identity_for_floats),
  };
  return cmocka_run_group_tests(tests, NULL, close_devices);
}
