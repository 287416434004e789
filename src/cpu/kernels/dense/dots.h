// A vector times a transposed matrix. Each element of the matrix is used once, so it is read where
// it lies, with the terms in the vector lanes, rather than transposed for the micro-kernel.
#ifndef BRISK_CPU_KERNELS_DENSE_DOTS_H_
#define BRISK_CPU_KERNELS_DENSE_DOTS_H_

#include "cpu/kernels/dense/product.h"

#define multiply_dots ISA_SYMBOL(brisk_multiply_dots)

// For a product of one row whose terms are adjacent in both `a` and `b`.
void multiply_dots(const product_t* product);

#endif  // BRISK_CPU_KERNELS_DENSE_DOTS_H_
