#include "cpu/kernels/dense/kernels.h"

#include "cpu/kernels/dense/conv_choice.h"

const brisk_dense_kernels_t ISA_SYMBOL(brisk_dense_kernels) = {
    .matmul = {.scratch_bytes = matmul_scratch,
               .run = matmul_run,
               .prepared_bytes = matmul_prepared_bytes,
               .prepare = matmul_prepare,
               .sum_bytes = matmul_sum_bytes,
               .finish = matmul_finish},
    .conv = {.scratch_bytes = chosen_conv_scratch,
             .run = chosen_conv_run,
             .prepared_bytes = chosen_conv_prepared_bytes,
             .prepare = chosen_conv_prepare},
    .conv_input_grad = {.scratch_bytes = chosen_input_grad_scratch,
                        .run = chosen_input_grad_run,
                        .prepared_bytes = chosen_input_grad_prepared_bytes,
                        .prepare = chosen_input_grad_prepare},
    .conv_filter_grad = {.scratch_bytes = chosen_filter_grad_scratch,
                         .run = chosen_filter_grad_run,
                         .sum_bytes = chosen_filter_grad_sum_bytes,
                         .finish = chosen_filter_grad_finish},
    .window_max = {.scratch_bytes = window_max_scratch, .run = window_max_run},
    .window_max_grad = {.scratch_bytes = window_max_scratch, .run = window_max_grad_run},
    .window_sum = {.run = window_sum_run},
    .window_sum_grad = {.run = window_sum_grad_run},
};
