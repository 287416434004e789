#include "cpu/kernels/dense/conv_choice.h"

#include "cpu/kernels/dense/winograd/winograd.h"

static const brisk_dense_kernel_t DIRECT[] = {
    [OUTPUT_PASS] = {.scratch_bytes = conv_scratch,
                     .run = conv_run,
                     .prepared_bytes = conv_prepared_bytes,
                     .prepare = conv_prepare},
    [INPUT_GRAD_PASS] = {.scratch_bytes = conv_input_grad_scratch,
                         .run = conv_input_grad_run,
                         .prepared_bytes = conv_input_grad_prepared_bytes,
                         .prepare = conv_input_grad_prepare},
    [FILTER_GRAD_PASS] = {.scratch_bytes = conv_filter_grad_scratch, .run = conv_filter_grad_run},
};

static winograd_t choose(conv_pass_t pass, const brisk_problem_t* problem, int threads) {
  return (winograd_t){problem, pass == INPUT_GRAD_PASS ? BACKWARD : FORWARD,
                      winograd_size(problem, pass, threads)};
}

// What the direct kernel is given when Winograd's result is not finite.
static brisk_problem_t second_try(const brisk_problem_t* problem) {
  brisk_problem_t again = *problem;
  again.repetition = BRISK_ONCE;
  return again;
}

static size_t scratch_bytes(conv_pass_t pass, const brisk_problem_t* problem, int threads) {
  winograd_t conv = choose(pass, problem, threads);
  if (!conv.size) return DIRECT[pass].scratch_bytes(problem, threads);
  size_t bytes = pass == FILTER_GRAD_PASS ? winograd_filter_grad_scratch(conv, threads)
                                          : winograd_conv_scratch(conv, threads);
  brisk_problem_t again = second_try(problem);
  size_t direct_bytes = DIRECT[pass].scratch_bytes(&again, threads);
  return bytes > direct_bytes ? bytes : direct_bytes;
}

static void run(conv_pass_t pass, const brisk_problem_t* problem, const float* a, const float* b,
                float* result, const brisk_workspace_t* workspace) {
  winograd_t conv = choose(pass, problem, brisk_pool_threads(workspace->pool));
  if (!conv.size) {
    DIRECT[pass].run(problem, a, b, result, workspace);
    return;
  }
  bool is_done = pass == FILTER_GRAD_PASS ? winograd_filter_grad_run(conv, a, b, result, workspace)
                                          : winograd_conv_run(conv, a, b, result, workspace);
  if (is_done) return;
  brisk_problem_t again = second_try(problem);
  DIRECT[pass].run(&again, a, b, result, workspace);
}

static size_t prepared_bytes(conv_pass_t pass, const brisk_problem_t* problem) {
  winograd_t conv = choose(pass, problem, 1);
  return conv.size ? winograd_prepared_bytes(conv) : DIRECT[pass].prepared_bytes(problem);
}

static void prepare(conv_pass_t pass, const brisk_problem_t* problem, const float* b,
                    void* prepared, brisk_pool_t* pool) {
  winograd_t conv = choose(pass, problem, 1);
  if (conv.size) {
    winograd_prepare(conv, b, prepared, pool);
  } else {
    DIRECT[pass].prepare(problem, b, prepared, pool);
  }
}

size_t chosen_conv_scratch(const brisk_problem_t* problem, int threads) {
  return scratch_bytes(OUTPUT_PASS, problem, threads);
}

void chosen_conv_run(const brisk_problem_t* problem, const float* a, const float* b, float* result,
                     const brisk_workspace_t* workspace) {
  run(OUTPUT_PASS, problem, a, b, result, workspace);
}

size_t chosen_conv_prepared_bytes(const brisk_problem_t* problem) {
  return prepared_bytes(OUTPUT_PASS, problem);
}

void chosen_conv_prepare(const brisk_problem_t* problem, const float* b, void* prepared,
                         brisk_pool_t* pool) {
  prepare(OUTPUT_PASS, problem, b, prepared, pool);
}

size_t chosen_input_grad_scratch(const brisk_problem_t* problem, int threads) {
  return scratch_bytes(INPUT_GRAD_PASS, problem, threads);
}

void chosen_input_grad_run(const brisk_problem_t* problem, const float* a, const float* b,
                           float* result, const brisk_workspace_t* workspace) {
  run(INPUT_GRAD_PASS, problem, a, b, result, workspace);
}

size_t chosen_input_grad_prepared_bytes(const brisk_problem_t* problem) {
  return prepared_bytes(INPUT_GRAD_PASS, problem);
}

void chosen_input_grad_prepare(const brisk_problem_t* problem, const float* b, void* prepared,
                               brisk_pool_t* pool) {
  prepare(INPUT_GRAD_PASS, problem, b, prepared, pool);
}

size_t chosen_filter_grad_scratch(const brisk_problem_t* problem, int threads) {
  return scratch_bytes(FILTER_GRAD_PASS, problem, threads);
}

void chosen_filter_grad_run(const brisk_problem_t* problem, const float* a, const float* b,
                            float* result, const brisk_workspace_t* workspace) {
  run(FILTER_GRAD_PASS, problem, a, b, result, workspace);
}

size_t chosen_filter_grad_sum_bytes(const brisk_problem_t* problem) {
  winograd_t conv = choose(FILTER_GRAD_PASS, problem, 1);
  return conv.size ? winograd_sum_bytes(conv) : conv_filter_grad_sum_bytes(problem);
}

void chosen_filter_grad_finish(const brisk_problem_t* problem, const float* sum, float* result,
                               brisk_pool_t* pool) {
  winograd_t conv = choose(FILTER_GRAD_PASS, problem, 1);
  if (conv.size) {
    winograd_finish(conv, sum, result, pool);
  } else {
    conv_filter_grad_finish(problem, sum, result, pool);
  }
}
