/* Each kernel reads a row once for its dot product, and again from the cache to scatter it. */

#define FOR_EACH_ROW(rows)                                                               \
    rows.X.is_int64 = is_int64;                                                          \
    for (ptrdiff_t i = rows.start; i < rows.stop; i++)                                   \
        if (!rows.weights || rows.weights[i] != 0)
#define ROW_BOUNDS(rows)                                                                 \
    const ptrdiff_t first = row_start(&rows.X, i), end = row_start(&rows.X, i + 1);      \
    const double weight = rows.weights ? rows.weights[i] : 1;                            \
    FETCH_ENTRIES(PREFETCH, rows, first + AHEAD)
#define FETCH_ENTRIES(fetch, rows, k)                                                              \
    (all_ones ? (void)0 : fetch(rows.X.data + (k)),                                      \
     fetch((const char *)rows.X.indices + (k) * (rows.X.is_int64 ? 8 : 4)))
#define FETCH(rows, k, array, width)                                                     \
    if (rows.fetch_until && end < rows.fetch_until)                                      \
    PREFETCH(array + width * column_of(&rows.X, k + COLUMNS_AHEAD))
#define ENTRY(rows, k) (all_ones ? 1 : rows.X.data[k])

#define FOR_EACH_PART UNROLL for (int u = 0; u < BLOCK / LANES; u++)
/* The vector whose lane l is f(l). */
#if LANES == 4
#define BY_LANE(f) ((vec){f(0), f(1), f(2), f(3)})
#elif LANES == 2
#define BY_LANE(f) ((vec){f(0), f(1)})
#else
#define BY_LANE(f) f(0)
#endif

INLINE int LEVEL(column_sums_of)(
    RowRange rows, int is_int64, int all_ones, const double *y, double *restrict sums
) {
    uint64_t differs = 0, bits;
    FOR_EACH_ROW(rows) {
        ROW_BOUNDS(rows);
        /* The terms of all three sums are x (linear + x square). */
        const double weighted = weight * y[i];
        vec linear[BLOCK / LANES], square[BLOCK / LANES];
#define LINEAR(l) (u * LANES + l == 0 ? weight : u * LANES + l == 2 ? weighted : 0)
#define SQUARE(l) (u * LANES + l == 1 ? weight : 0)
        FOR_EACH_PART linear[u] = BY_LANE(LINEAR), square[u] = BY_LANE(SQUARE);
#undef LINEAR
#undef SQUARE
        for (ptrdiff_t k = first; k < end; k++) {
            if (rows.fetch_until) FETCH_ENTRIES(PREFETCH, rows, k + AHEAD);
            FETCH(rows, k, sums, BLOCK);
            const double entry = ENTRY(rows, k);
            const vec x = v_set(entry);
            double *sum = sums + BLOCK * column_of(&rows.X, k);
            FOR_EACH_PART {
                const vec factor = v_fma(x, square[u], linear[u]);
                v_store(sum + u * LANES, v_fma(x, factor, v_load(sum + u * LANES)));
            }
            memcpy(&bits, &entry, sizeof bits);
            differs |= bits ^ BITS_OF_ONE;
        }
    }
    return differs != 0;
}

/* Adds w x, w x² and w x y to three of a column's BLOCK sums. Returns whether any x is not 1. */
KERNEL int LEVEL(column_sums)(const RowRange *rows, const double *y, double *sums) {
    return SPECIALISED(LEVEL(column_sums_of), rows, y, sums);
}

/* Adds t x to the sums of `count` entries, which are `stride` apart for each column. A row's
 * columns differ, so all its sums can be read before any is written. */
INLINE void LEVEL(scatter)(
    RowRange rows, int all_ones, ptrdiff_t k, int count, double t, int stride, double *out
) {
    double *cell[BLOCK], sum[BLOCK];
    UNROLL for (int u = 0; u < count; u++) cell[u] = out + stride * column_of(&rows.X, k + u);
    UNROLL for (int u = 0; u < count; u++) {
        STAY_SCALAR;
        sum[u] = *cell[u] + t * ENTRY(rows, k + u);
    }
    UNROLL for (int u = 0; u < count; u++) *cell[u] = sum[u];
}

INLINE double LEVEL(gram_times_one_of)(
    RowRange rows, int is_int64, int all_ones, const double *v, double offset,
    double *restrict out
) {
    double total = 0;
    FOR_EACH_ROW(rows) {
        ROW_BOUNDS(rows);
        double even = offset, odd = 0;
        ptrdiff_t k = first;
        for (; k + 1 < end; k += 2) {
            STAY_SCALAR;
            even += ENTRY(rows, k) * v[column_of(&rows.X, k)];
            odd += ENTRY(rows, k + 1) * v[column_of(&rows.X, k + 1)];
        }
        if (k < end) even += ENTRY(rows, k) * v[column_of(&rows.X, k)];
        const double t = weight * (even + odd);
        total += t;
        for (k = first; k + 1 < end; k += 2) LEVEL(scatter)(rows, all_ones, k, 2, t, 1, out);
        if (k < end) LEVEL(scatter)(rows, all_ones, k, 1, t, 1, out);
    }
    return total;
}

/* out += Xᵀt for t = W (X v + offset). Returns the sum of t. */
KERNEL double LEVEL(gram_times_one)(
    const RowRange *rows, const double *v, double offset, double *out
) {
    return SPECIALISED(LEVEL(gram_times_one_of), rows, v, offset, out);
}

INLINE double LEVEL(gram_times_wide_of)(
    RowRange rows, int is_int64, int all_ones, double offset, double *pairs
) {
    double total = 0;
    rows.X.is_int64 = is_int64;
    for (ptrdiff_t i = rows.start; i < rows.stop; i++) {
        const double weight = rows.weights ? rows.weights[i] : 1;
        if (weight == 0) continue;
        const ptrdiff_t first = row_start(&rows.X, i), end = row_start(&rows.X, i + 1);
        const ptrdiff_t ahead = end < rows.fetch_until ? COLUMNS_AHEAD : 0;
        vec dot = v_set(0);
        ptrdiff_t k = first;
#define PAIR(k) (pairs + 2 * column_of(&rows.X, k))
#define SLOPE(l) PAIR(k + l)[1]
        for (; k + LANES <= end; k += LANES) {
            dot = v_fma(BY_LANE(SLOPE), all_ones ? v_set(1) : v_load(rows.X.data + k), dot);
            UNROLL for (int l = 0; l < LANES; l++) PREFETCH(PAIR(k + l + ahead));
        }
        double rest = offset;
        for (; k < end; k++) {
            STAY_SCALAR;
            rest += ENTRY(rows, k) * SLOPE(0);
            PREFETCH(PAIR(k + ahead));
        }
#undef SLOPE
#undef PAIR
        const double t = weight * (rest + v_sum(dot));
        total += t;
        for (k = first; k + BLOCK <= end; k += BLOCK) {
            FETCH_ENTRIES(PREFETCH_ONCE, rows, k + 2 * AHEAD);
            LEVEL(scatter)(rows, all_ones, k, BLOCK, t, 2, pairs);
        }
        FETCH_ENTRIES(PREFETCH_ONCE, rows, k + 2 * AHEAD);
        for (; k < end; k++) LEVEL(scatter)(rows, all_ones, k, 1, t, 2, pairs);
    }
    return total;
}

/* The same for more columns than the cache holds. Each has its sum and then its entry of v in
 * `pairs`, so that one fetch brings both. */
KERNEL double LEVEL(gram_times_wide)(const RowRange *rows, double offset, double *pairs) {
    return SPECIALISED(LEVEL(gram_times_wide_of), rows, offset, pairs);
}

INLINE void LEVEL(gram_times_block_of)(
    RowRange rows, int is_int64, int all_ones, const double *v, const double *offsets,
    double *restrict out, double *restrict totals
) {
    vec t[BLOCK / LANES], total[BLOCK / LANES];
    FOR_EACH_PART total[u] = v_set(0);
    FOR_EACH_ROW(rows) {
        ROW_BOUNDS(rows);
        FOR_EACH_PART t[u] = v_load(offsets + u * LANES);
        for (ptrdiff_t k = first; k < end; k++) {
            FETCH(rows, k, v, BLOCK);
            const double *from = v + BLOCK * column_of(&rows.X, k);
            FOR_EACH_PART t[u] = t[u] + v_set(ENTRY(rows, k)) * v_load(from + u * LANES);
        }
        FOR_EACH_PART t[u] = t[u] * v_set(weight);
        FOR_EACH_PART total[u] = total[u] + t[u];
        for (ptrdiff_t k = first; k < end; k++) {
            FETCH(rows, k, out, BLOCK);
            double *to = out + BLOCK * column_of(&rows.X, k);
            const vec x = v_set(ENTRY(rows, k));
            FOR_EACH_PART v_store(to + u * LANES, v_fma(x, t[u], v_load(to + u * LANES)));
        }
    }
    FOR_EACH_PART v_store(totals + u * LANES, total[u]);
}

/* The same for BLOCK vectors, which are the columns of v and out. */
KERNEL void LEVEL(gram_times_block)(
    const RowRange *rows, const double *v, const double *offsets, double *out, double *totals
) {
    SPECIALISED(LEVEL(gram_times_block_of), rows, v, offsets, out, totals);
}

/* The sums at LANES addresses, as a vector, and back. */
INLINE vdd LEVEL(load_cells)(dd *const *cell) {
#if LANES == 4
    const vec even = _mm256_loadu2_m128d(&cell[2]->hi, &cell[0]->hi);
    const vec odd = _mm256_loadu2_m128d(&cell[3]->hi, &cell[1]->hi);
    const vdd sums = {_mm256_unpacklo_pd(even, odd), _mm256_unpackhi_pd(even, odd)};
#else
    vec both[2] = {v_load(&cell[0]->hi), v_load(LANES == 2 ? &cell[LANES - 1]->hi : &cell[0]->lo)};
    v_transpose(both);
    const vdd sums = {both[0], both[1]};
#endif
    return sums;
}

INLINE void LEVEL(store_cells)(dd *const *cell, vdd sums) {
#if LANES == 4
    _mm256_storeu2_m128d(&cell[2]->hi, &cell[0]->hi, _mm256_unpacklo_pd(sums.hi, sums.lo));
    _mm256_storeu2_m128d(&cell[3]->hi, &cell[1]->hi, _mm256_unpackhi_pd(sums.hi, sums.lo));
#else
    vec both[2] = {sums.hi, sums.lo};
    v_transpose(both);
    v_store(&cell[0]->hi, both[0]);
    v_store(LANES == 2 ? &cell[LANES - 1]->hi : &cell[0]->lo, both[1]);
#endif
}

/* sum += a·b, as `add_exact_product` does in each lane. */
INLINE void LEVEL(add_exact_products)(vdd *sum, vec a, vec b, int a_is_one) {
    const vec total = sum->hi + (a_is_one ? b : a * b), part = total - sum->hi;
#if HAS_FMA
    const vec lost = a_is_one ? b - part : v_fma(a, b, -part);
#else
    const vdd product = vdd_product(a, b);
    const vec lost = a_is_one ? b - part : (product.hi - part) + product.lo;
#endif
    sum->lo = sum->lo + ((sum->hi - (total - part)) + lost);
    sum->hi = total;
}

/* Adds x·v to the errors of LANES rows: side by side as far as the shortest goes, then singly. */
INLINE void LEVEL(add_row_products)(
    RowRange rows, int all_ones, const ptrdiff_t *firsts, const ptrdiff_t *ends, const double *v,
    dd_array errors
) {
    ptrdiff_t shared = ends[0] - firsts[0], longest = shared;
    UNROLL for (int l = 1; l < LANES; l++) {
        const ptrdiff_t length = ends[l] - firsts[l];
        shared = length < shared ? length : shared;
        longest = length > longest ? length : longest;
    }
    vdd sum = vdd_load(errors, 0);
#define VALUE(l) ENTRY(rows, firsts[l] + k)
#define SLOPE(l) v[column_of(&rows.X, firsts[l] + k)]
    for (ptrdiff_t k = 0; k < shared; k++)
        LEVEL(add_exact_products)(&sum, BY_LANE(VALUE), BY_LANE(SLOPE), all_ones);
    vdd_store(errors, 0, sum);
    for (int l = 0; shared < longest && l < LANES; l++) {
        dd error = dd_get(errors, l);
        for (ptrdiff_t k = shared; k < ends[l] - firsts[l]; k++)
            add_exact_product(&error, VALUE(l), SLOPE(l), all_ones);
        dd_put(errors, l, error);
    }
#undef VALUE
#undef SLOPE
}

/* out += t x for one row, whose columns differ, so that LANES of them can be added at once. */
INLINE void LEVEL(scatter_exactly)(
    RowRange rows, int all_ones, ptrdiff_t k, ptrdiff_t end, ptrdiff_t ahead, dd t, dd *restrict out
) {
    for (; k + LANES <= end; k += LANES) {
        dd *cell[LANES];
        FETCH_ENTRIES(PREFETCH, rows, k + ahead);
        UNROLL for (int l = 0; l < LANES; l++) FETCH(rows, k + l, out, 1);
        UNROLL for (int l = 0; l < LANES; l++) cell[l] = out + column_of(&rows.X, k + l);
        const vec x = all_ones ? v_set(1) : v_load(rows.X.data + k);
        vdd sum = LEVEL(load_cells)(cell);
        sum.lo = v_fma(x, v_set(t.lo), sum.lo);
        LEVEL(add_exact_products)(&sum, x, v_set(t.hi), all_ones);
        LEVEL(store_cells)(cell, sum);
    }
    for (; k < end; k++)
        add_exact_multiple(out + column_of(&rows.X, k), ENTRY(rows, k), t, all_ones);
}

/* A row's error is one long chain of additions. Finding those of a batch of rows before any is
 * scattered lets the processor work on several chains at once. */
INLINE void LEVEL(exact_gradient_of)(
    RowRange rows, int is_int64, int all_ones, const double *v, double offset, const Matrix *y,
    dd *restrict out, dd *restrict total
) {
    const ptrdiff_t stop = rows.stop;
    ptrdiff_t firsts[BATCH], ends[BATCH];
    double targets[BATCH], weights[BATCH], parts[2 * BATCH];
    const dd_array errors = dd_halves(parts, BATCH);
    vdd sum = vdd_set(dd_of(0));
    for (; rows.start < stop; rows.start = rows.stop) {
        rows.stop = rows.start + BATCH < stop ? rows.start + BATCH : stop;
        int n = 0;
        FOR_EACH_ROW(rows) {
            firsts[n] = row_start(&rows.X, i), ends[n] = row_start(&rows.X, i + 1);
            targets[n] = y->data ? matrix_at(y, i, 0) : 0;
            weights[n++] = rows.weights ? rows.weights[i] : 1;
        }
        const ptrdiff_t span = n ? ends[n - 1] - firsts[0] : 0; /* so the next batch is fetched */
        /* Empty rows of no weight fill the last vector. */
        for (; n % LANES; n++) firsts[n] = ends[n] = 0, targets[n] = weights[n] = 0;
        for (int r = 0; r < n; r += LANES) {
            vdd_store(errors, r, vdd_sum(v_set(offset), -v_load(targets + r)));
            LEVEL(add_row_products)(rows, all_ones, firsts + r, ends + r, v, dd_from(errors, r));
            vdd t = vdd_sum(v_load(errors.hi + r), v_load(errors.lo + r));
            const vdd weight = {v_load(weights + r), v_set(0)};
            t = vdd_mul(t, weight);
            sum = vdd_add(sum, t);
            vdd_store(errors, r, t);
        }
        for (int r = 0; r < n; r++)
            LEVEL(scatter_exactly)(
                rows, all_ones, firsts[r], ends[r], span, dd_get(errors, r), out);
    }
    *total = vdd_total(sum);
}

/* In double-double, for e = X v + offset − y: out += XᵀW e, and total = Σ w e. */
KERNEL void LEVEL(exact_gradient)(
    const RowRange *rows, const double *v, double offset, const Matrix *y, dd *out, dd *total
) {
    SPECIALISED(LEVEL(exact_gradient_of), rows, v, offset, y, out, total);
}

#undef BY_LANE
#undef FOR_EACH_PART
#undef FOR_EACH_ROW
#undef ROW_BOUNDS
#undef FETCH
#undef FETCH_ENTRIES
#undef ENTRY
