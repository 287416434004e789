// The entry points that make up one instruction set's brisk_dense_kernels_t.
#ifndef BRISK_CPU_KERNELS_DENSE_KERNELS_H_
#define BRISK_CPU_KERNELS_DENSE_KERNELS_H_

#include "cpu/kernels/dense.h"
#include "cpu/kernels/vector.h"

#define matmul_scratch ISA_SYMBOL(brisk_matmul_scratch)
#define matmul_run ISA_SYMBOL(brisk_matmul_run)
#define conv_scratch ISA_SYMBOL(brisk_conv_scratch)
#define conv_run ISA_SYMBOL(brisk_conv_run)
#define conv_input_grad_scratch ISA_SYMBOL(brisk_conv_input_grad_scratch)
#define conv_input_grad_run ISA_SYMBOL(brisk_conv_input_grad_run)
#define conv_filter_grad_scratch ISA_SYMBOL(brisk_conv_filter_grad_scratch)
#define conv_filter_grad_run ISA_SYMBOL(brisk_conv_filter_grad_run)
#define window_max_run ISA_SYMBOL(brisk_window_max_run)
#define window_max_grad_scratch ISA_SYMBOL(brisk_window_max_grad_scratch)
#define window_max_grad_run ISA_SYMBOL(brisk_window_max_grad_run)
#define window_sum_run ISA_SYMBOL(brisk_window_sum_run)
#define window_sum_grad_run ISA_SYMBOL(brisk_window_sum_grad_run)

typedef size_t scratch_fn(const brisk_problem_t* problem, int threads);
typedef void run_fn(const brisk_problem_t* problem, const float* a, const float* b, float* result,
                    const brisk_workspace_t* workspace);

scratch_fn matmul_scratch;
run_fn matmul_run;

scratch_fn conv_scratch;
run_fn conv_run;
scratch_fn conv_input_grad_scratch;
run_fn conv_input_grad_run;
scratch_fn conv_filter_grad_scratch;
run_fn conv_filter_grad_run;

run_fn window_max_run;
scratch_fn window_max_grad_scratch;
run_fn window_max_grad_run;
run_fn window_sum_run;
run_fn window_sum_grad_run;

#endif  // BRISK_CPU_KERNELS_DENSE_KERNELS_H_
