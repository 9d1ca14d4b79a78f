/* The products of one sparse row with itself, added to a packed lower triangle over [1, X, Y]. */
#ifndef FASTLR_SPARSE_GRAM_H
#define FASTLR_SPARSE_GRAM_H

#include <float.h>

#include "double_double.h"

/* Entries equal to 1 are listed apart, since their products need no multiplication. Both lists
 * ascend. The first `n_features` of the others are features, and the rest are targets. */
typedef struct {
    ptrdiff_t *ones, *others;
    dd_array values; /* of the others */
    ptrdiff_t n_ones, n_features, n_others;
    double weight;
} SparseRow;

/* Row i begins at starts[i] in both arrays, and ends with its square. */
typedef struct {
    const ptrdiff_t *starts;
    dd *sums;
    /* Of pairs of ones; null if rows have weights. Column 0 would repeat the diagonal, and is
     * left out. A byte each keeps them in cache, and `carries` takes every 256th. */
    uint8_t *counts;
    uint32_t *carries;
} Triangle;

#define FASTLR_KERNELS "sparse_gram_kernels.h"
#include "each_level.h"
#define add_sparse_row(level, ...) AT_LEVEL(add_sparse_row, level)(__VA_ARGS__)

#endif
