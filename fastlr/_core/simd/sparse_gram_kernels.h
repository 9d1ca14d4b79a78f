/* sums[at[j]] += a·x[j], for distinct at[j]. */
INLINE void LEVEL(scatter_products)(ptrdiff_t n, dd a, dd_array x, const ptrdiff_t *at, dd *sums) {
    ptrdiff_t j = 0;
    for (; j + LANES <= n; j += LANES) {
        double hi[LANES], lo[LANES];
        dd_array lanes = {hi, lo};
        UNROLL for (int l = 0; l < LANES; l++) dd_put(lanes, l, sums[at[j + l]]);
        vdd_store(lanes, 0, vdd_add(vdd_load(lanes, 0), vdd_mul(vdd_set(a), vdd_load(x, j))));
        UNROLL for (int l = 0; l < LANES; l++) sums[at[j + l]] = dd_get(lanes, l);
    }
    for (; j < n; j++) sums[at[j]] = dd_add(sums[at[j]], dd_mul(a, dd_get(x, j)));
}

/* sums[at[j]] += a, for distinct at[j]. */
INLINE void LEVEL(scatter_constant)(ptrdiff_t n, dd a, const ptrdiff_t *at, dd *sums) {
    ptrdiff_t j = 0;
    for (; j + LANES <= n; j += LANES) {
        double hi[LANES], lo[LANES];
        dd_array lanes = {hi, lo};
        UNROLL for (int l = 0; l < LANES; l++) dd_put(lanes, l, sums[at[j + l]]);
        vdd_store(lanes, 0, vdd_add(vdd_load(lanes, 0), vdd_set(a)));
        UNROLL for (int l = 0; l < LANES; l++) sums[at[j + l]] = dd_get(lanes, l);
    }
    for (; j < n; j++) sums[at[j]] = dd_add(sums[at[j]], a);
}

INLINE void LEVEL(count)(uint8_t *cell, const Triangle *out) {
    if (++*cell == 0) out->carries[cell - out->counts]++;
}

/* Count the pairs whose later member is among the `height` (at most 4) from ones[first] on. */
INLINE void LEVEL(count_strip)(
    int height, ptrdiff_t first, const ptrdiff_t *ones, const Triangle *out) {
    uint8_t *rows[4];
    UNROLL for (int a = 0; a < height; a++) rows[a] = out->counts + out->starts[ones[first + a]];
    for (ptrdiff_t j = 0; j < first; j++) {
        const ptrdiff_t column = ones[j];
        UNROLL for (int a = 0; a < height; a++) LEVEL(count)(rows[a] + column, out);
    }
    UNROLL for (int b = 0; b < height; b++) {
        const ptrdiff_t column = ones[first + b];
        UNROLL for (int a = b; a < height; a++) LEVEL(count)(rows[a] + column, out);
    }
}

INLINE void LEVEL(count_pairs)(ptrdiff_t n, const ptrdiff_t *ones, const Triangle *out) {
    if (n % 4 == 1) LEVEL(count_strip)(1, 0, ones, out);
    if (n % 4 == 2) LEVEL(count_strip)(2, 0, ones, out);
    if (n % 4 == 3) LEVEL(count_strip)(3, 0, ones, out);
    for (ptrdiff_t i = n % 4; i < n; i += 4) LEVEL(count_strip)(4, i, ones, out);
}

KERNEL void LEVEL(add_sparse_row)(const SparseRow *row, const Triangle *out) {
    const ptrdiff_t *ones = row->ones, *starts = out->starts;
    ptrdiff_t n_ones = row->n_ones, before = 0;
    dd weight = dd_of(row->weight);
    if (out->counts) {
        LEVEL(count)(out->counts, out);
        LEVEL(count_pairs)(n_ones - 1, ones + 1, out);
    } else {
        for (ptrdiff_t i = 0; i < n_ones; i++)
            LEVEL(scatter_constant)(i + 1, weight, ones, out->sums + starts[ones[i]]);
    }
    for (ptrdiff_t i = 0; i < row->n_others; i++) {
        ptrdiff_t column = row->others[i];
        dd value = dd_get(row->values, i), weighted = out->counts ? value : dd_mul(weight, value);
        dd *sums = out->sums + starts[column], *square = out->sums + starts[column + 1] - 1;
        if (i >= row->n_features) before = n_ones;
        while (before < n_ones && ones[before] < column) before++;
        LEVEL(scatter_constant)(before, weighted, ones, sums);
        for (ptrdiff_t j = before; j < n_ones; j++) {
            dd *sum = out->sums + starts[ones[j]] + column;
            *sum = dd_add(*sum, weighted);
        }
        LEVEL(scatter_products)(
            i < row->n_features ? i : row->n_features, weighted, row->values, row->others, sums);
        *square = dd_add(*square, dd_mul(weighted, value));
        /* Keeps a column whose squares all underflow from passing for a constant one. */
        if (square->hi == 0) square->hi = DBL_MIN;
    }
}
