/* Products of the columns of a panel (pack.h) with one another.
 *
 * Entry (i, j) is added to row i of `sums`, for first ≤ i < columns and j ≤ i, j < width. Work
 * is done in groups of four columns, so entries just above the diagonal may be written too, and
 * the panel and `sums` are padded to a multiple of four columns and rows. */
#ifndef FASTLR_GRAM_H
#define FASTLR_GRAM_H

#include "lookahead.h"
#include "pack.h"

typedef struct {
    ptrdiff_t rows, columns, stride;
    ptrdiff_t first, width;
} PanelShape;

/* The part of a panel that streams from the second-level cache while the rest takes turns. */
#define STREAMED_DOUBLES 28672

#define FASTLR_KERNELS "gram_kernels.h"
#include "each_level.h"
#define plain_gram(level, ...) AT_LEVEL(plain_gram, level)(__VA_ARGS__)
#define exact_gram(level, ...) AT_LEVEL(exact_gram, level)(__VA_ARGS__)
#define lane_norms(level, ...) AT_LEVEL(lane_norms, level)(__VA_ARGS__)
#define subtract_columns(level, ...) AT_LEVEL(subtract_columns, level)(__VA_ARGS__)

#endif
