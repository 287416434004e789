#include "cpu/kernels/dense/kernels.h"

const brisk_dense_kernels_t ISA_SYMBOL(brisk_dense_kernels) = {
    .matmul = {.scratch_bytes = matmul_scratch, .run = matmul_run},
    .conv = {.scratch_bytes = conv_scratch, .run = conv_run},
    .conv_input_grad = {.scratch_bytes = conv_input_grad_scratch, .run = conv_input_grad_run},
    .conv_filter_grad = {.scratch_bytes = conv_filter_grad_scratch, .run = conv_filter_grad_run},
    .window_max = {.run = window_max_run},
    .window_max_grad = {.scratch_bytes = window_max_grad_scratch, .run = window_max_grad_run},
    .window_sum = {.run = window_sum_run},
    .window_sum_grad = {.run = window_sum_grad_run},
};
