/* Passes over the rows of a CSR matrix X, which add to one sum for each of its columns. */
#include "common/csr.h"
#include "common/double_double.h"
#include "common/matrix.h"

#define BLOCK 4 /* vectors that one pass can multiply at once */
#define BATCH 32 /* rows whose exact errors are found before they are scattered */
#define COLUMNS_AHEAD 128 /* entries between one in hand and one whose column is being fetched */
#define BITS_OF_ONE 0x3FF0000000000000u
#define AHEAD 256 /* entries between the row in hand and those that are being fetched */

#if FASTLR_GNU_C
/* Keeps a compiler from vectorising a loop over one row, whose gathers would only slow it. */
#define STAY_SCALAR __asm__ volatile("")
/* For what is read once, and should not push the columns' sums out of the cache. */
#define PREFETCH_ONCE(address) __builtin_prefetch(address, 0, 0)
#else
#define STAY_SCALAR
#define PREFETCH_ONCE PREFETCH
#endif

typedef struct {
    Csr X;
    const double *weights; /* null for ones; a row of weight zero is never read */
    int all_ones;          /* whether every stored entry is 1, so that none need be read */
    /* Rows that end before this entry fetch the columns of later ones. Zero if they are cached. */
    ptrdiff_t fetch_until;
    ptrdiff_t start, stop;
} RowRange;

/* Calls an inline function with the width of the indices, and `all_ones`, as constants. */
#define SPECIALISED(function, rows, ...)                                                    \
    ((rows)->X.is_int64                                                                     \
         ? ((rows)->all_ones ? function(*(rows), 1, 1, __VA_ARGS__)                         \
                             : function(*(rows), 1, 0, __VA_ARGS__))                        \
         : ((rows)->all_ones ? function(*(rows), 0, 1, __VA_ARGS__)                         \
                             : function(*(rows), 0, 0, __VA_ARGS__)))

/* sum += a·b. Rounding errors collect in sum->lo, as in Ogita, Rump and Oishi's dot product. */
INLINE void add_exact_product(dd *sum, double a, double b, int a_is_one) {
    const double total = sum->hi + (a_is_one ? b : a * b), part = total - sum->hi;
    /* This holds both the rounding of the product and the share of it that the sum lost. */
    const double lost = a_is_one ? b - part : cancelling_fma(a, b, -part);
    sum->lo += (sum->hi - (total - part)) + lost;
    sum->hi = total;
}

/* The same for a double-double b. */
INLINE void add_exact_multiple(dd *sum, double a, dd b, int a_is_one) {
    dd more = {sum->hi, a_is_one ? b.lo : a * b.lo};
    add_exact_product(&more, a, b.hi, a_is_one);
    sum->lo += more.lo;
    sum->hi = more.hi;
}

#define FASTLR_KERNELS "sparse/products_kernels.h"
#include "common/each_level.h"
#define column_sums(level, ...) AT_LEVEL(column_sums, level)(__VA_ARGS__)
#define gram_times_one(level, ...) AT_LEVEL(gram_times_one, level)(__VA_ARGS__)
#define gram_times_wide(level, ...) AT_LEVEL(gram_times_wide, level)(__VA_ARGS__)
#define gram_times_block(level, ...) AT_LEVEL(gram_times_block, level)(__VA_ARGS__)
#define exact_gradient(level, ...) AT_LEVEL(exact_gradient, level)(__VA_ARGS__)
