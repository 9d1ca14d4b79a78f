/* The products of each row's entries with one another, added in float64 to a packed triangle.
 *
 * One row's products are scattered all over the triangle. But in a design of factors, all rows have
 * their a-th entry among the same few columns. So a block of rows is stored by position, and each
 * pair of positions is then one long loop over a part of the triangle that stays in the cache.
 */
#include "common/csr.h"

#define GROUP 4 /* rows whose addresses are found before any sum is written */
#define ENTRIES_AHEAD 256 /* between the row in hand and those that are being fetched */

/* Rows in order of falling length ("jagged diagonals"). The a-th entries of those that have one
 * are at starts[a] to starts[a + 1] of `columns` and `values`. */
typedef struct {
    ptrdiff_t *starts, *ranks; /* each with one more item than X has columns */
    uint16_t *columns;
    double *values, *weights;
    int32_t *lines;  /* for each row, the start in the triangle of the line in hand */
    double *factors; /* and its weight times the entry in hand */
} Jagged;

/* Returns the length of the longest row. Rows of weight zero are left out. */
INLINE ptrdiff_t store_by_position(
    Csr X, const double *weights, int all_ones, ptrdiff_t start, ptrdiff_t stop, ptrdiff_t p,
    Jagged block
) {
    ptrdiff_t longest = p, longer = 0;
    memset(block.ranks, 0, (p + 1) * sizeof *block.ranks);
    for (ptrdiff_t i = start; i < stop; i++)
        if (!weights || weights[i] != 0) block.ranks[row_start(&X, i + 1) - row_start(&X, i)]++;
    while (longest && !block.ranks[longest]) longest--;
    /* The count of each length becomes the number of longer rows, which is its first rank. */
    for (ptrdiff_t length = longest; length >= 0; length--) {
        const ptrdiff_t count = block.ranks[length];
        block.ranks[length] = longer;
        longer += count;
    }
    block.starts[0] = 0;
    for (ptrdiff_t a = 0; a < longest; a++) block.starts[a + 1] = block.starts[a] + block.ranks[a];
    for (ptrdiff_t i = start; i < stop; i++) {
        if (weights && weights[i] == 0) continue;
        const ptrdiff_t first = row_start(&X, i), length = row_start(&X, i + 1) - first;
        const ptrdiff_t rank = block.ranks[length]++;
        if (!all_ones) PREFETCH(X.data + first + ENTRIES_AHEAD);
        block.weights[rank] = weights ? weights[i] : 1;
        for (ptrdiff_t a = 0; a < length; a++) {
            const ptrdiff_t to = block.starts[a] + rank;
            block.columns[to] = (uint16_t)column_of(&X, first + a);
            if (!all_ones) block.values[to] = X.data[first + a];
        }
    }
    return longest;
}

/* To `counts` if `is_counted`, which needs entries and weights of 1; otherwise to `sums`. */
INLINE void add_positions(
    Jagged block, ptrdiff_t longest, int all_ones, int is_counted, double *restrict sums,
    uint16_t *restrict counts
) {
    const double *factors = all_ones ? block.weights : block.factors;
    for (ptrdiff_t a = 1; a < longest; a++) {
        const ptrdiff_t from = block.starts[a], n = block.starts[a + 1] - from;
        for (ptrdiff_t r = 0; r < n; r++) {
            const uint32_t column = block.columns[from + r];
            block.lines[r] = column * (column + 1) / 2;
            if (!all_ones) block.factors[r] = block.weights[r] * block.values[from + r];
        }
        for (ptrdiff_t b = 0; b < a; b++) {
            const uint16_t *columns = block.columns + block.starts[b];
            const double *values = all_ones ? NULL : block.values + block.starts[b];
#define ADD_PAIR(at, r) \
    (is_counted ? (void)counts[at]++ : (void)(sums[at] += factors[r] * (all_ones ? 1 : values[r])))
            ptrdiff_t r = 0;
            for (; r + GROUP <= n; r += GROUP) {
                uint32_t at[GROUP];
                UNROLL for (int u = 0; u < GROUP; u++) at[u] = block.lines[r + u] + columns[r + u];
                UNROLL for (int u = 0; u < GROUP; u++) ADD_PAIR(at[u], r + u);
            }
            for (; r < n; r++) ADD_PAIR(block.lines[r] + columns[r], r);
#undef ADD_PAIR
        }
    }
}

/* Line j of `sums` begins at j (j + 1) / 2. Its last item, the diagonal, is left alone.
 * `counts` is a triangle of zeros, or null. It takes a quarter of the cache that `sums` does. */
KERNEL void add_pairs(
    Csr X, const double *weights, int all_ones, ptrdiff_t start, ptrdiff_t stop, ptrdiff_t p,
    Jagged block, double *restrict sums, uint16_t *restrict counts
) {
    const ptrdiff_t longest = all_ones ? store_by_position(X, weights, 1, start, stop, p, block)
                                       : store_by_position(X, weights, 0, start, stop, p, block);
    if (counts) {
        add_positions(block, longest, 1, 1, sums, counts);
        for (ptrdiff_t at = 0; at < p * (p + 1) / 2; at++) {
            sums[at] += counts[at];
            counts[at] = 0;
        }
    } else if (all_ones) {
        add_positions(block, longest, 1, 0, sums, counts);
    } else {
        add_positions(block, longest, 0, 0, sums, counts);
    }
}
