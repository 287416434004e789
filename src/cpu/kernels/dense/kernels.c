#include "cpu/kernels/dense/kernels.h"

const brisk_dense_kernels_t ISA_SYMBOL(brisk_dense_kernels) = {
    .matmul = {matmul_scratch, matmul_run},
    .conv = {conv_scratch, conv_run},
    .conv_input_grad = {conv_input_grad_scratch, conv_input_grad_run},
    .conv_filter_grad = {conv_filter_grad_scratch, conv_filter_grad_run},
    .window_max = {NULL, window_max_run},
    .window_max_grad = {window_max_grad_scratch, window_max_grad_run},
    .window_sum = {NULL, window_sum_run},
    .window_sum_grad = {NULL, window_sum_grad_run},
};
