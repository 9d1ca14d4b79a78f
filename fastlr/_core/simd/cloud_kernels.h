/* Work on one leaf of the k-d tree. Every column holds LEAF numbers, and lanes run along rows. */

/* Squared distances from differences of the stored numbers, so that ties stay ties. */
KERNEL void LEVEL(leaf_distances)(const double *leaf, ptrdiff_t p, const double *query,
                                  const double *metric, double *out) {
    for (int i = 0; i < LEAF; i += 4 * LANES) {
        vec sum[4] = {v_set(0), v_set(0), v_set(0), v_set(0)};
        for (ptrdiff_t j = 0; j < p; j++)
            UNROLL for (int v = 0; v < 4; v++) {
                vec step = v_load(leaf + j * LEAF + i + v * LANES) - v_set(query[j]);
                step = step * v_set(metric[j]);
                sum[v] = v_fma(step, step, sum[v]);
            }
        UNROLL for (int v = 0; v < 4; v++) v_store(out + i + v * LANES, sum[v]);
    }
}

/* One query's kernel weights. `nearest` keeps the least squared distance of each lane. */
KERNEL void LEVEL(leaf_weights)(int kernel, const double *leaf, ptrdiff_t p, const double *query,
                                double inverse_h2, double *nearest, double *out) {
    vec least = v_load(nearest);
    /* Two short loops let the processor overlap more of their rounds than one long loop would. */
    const vec scale = v_set(kernel == GAUSSIAN ? -HALF_LOG2_E * inverse_h2 : inverse_h2);
    for (int i = 0; i < LEAF; i += 8 * LANES) {
        vec sum[8];
        UNROLL for (int v = 0; v < 8; v++) {
            vec step = v_set(query[0]) - v_load(leaf + i + v * LANES);
            sum[v] = step * step;
        }
        for (ptrdiff_t j = 1; j < p; j++)
            UNROLL for (int v = 0; v < 8; v++) {
                vec step = v_set(query[j]) - v_load(leaf + j * LEAF + i + v * LANES);
                sum[v] = v_fma(step, step, sum[v]);
            }
        UNROLL for (int v = 0; v < 8; v++) {
            least = v_min(sum[v], least);
            v_store(out + i + v * LANES, sum[v] * scale);
        }
    }
    v_store(nearest, least);
    if (kernel == GAUSSIAN)
        for (int i = 0; i < LEAF; i += 4 * LANES) {
            vec x[4];
            UNROLL for (int v = 0; v < 4; v++) x[v] = v_load(out + i + v * LANES);
            LEVEL(exp2_of_four)(x);
            UNROLL for (int v = 0; v < 4; v++) v_store(out + i + v * LANES, x[v]);
        }
    else if (kernel == TRICUBE)
        for (int i = 0; i < LEAF; i += LANES) {
            vec u2 = v_load(out + i), base = v_max(v_set(1) - u2 * v_sqrt(u2), v_set(0));
            v_store(out + i, base * base * base);
        }
    else
        for (int i = 0; i < LEAF; i += LANES)
            v_store(out + i, v_max(v_set(1) - v_load(out + i), v_set(0)));
}

/* Column c of `out` is column pairs[2c] of `left` times column pairs[2c + 1] of `right`. */
KERNEL void LEVEL(leaf_products)(const double *left, const double *right, const int *pairs,
                                 ptrdiff_t count, double *out) {
    for (ptrdiff_t c = 0; c < count; c++) {
        const double *a = left + pairs[2 * c] * LEAF, *b = right + pairs[2 * c + 1] * LEAF;
        UNROLL for (int i = 0; i < LEAF; i += LANES)
            v_store(out + c * LEAF + i, v_load(a + i) * v_load(b + i));
    }
}

/* sums[which[a]·stride + c] += column a of `weights` · column c of `products`. `weights` has room
 * for an even number of columns. */
KERNEL void LEVEL(add_moments)(const double *weights, const int *which, ptrdiff_t n_queries,
                               const double *products, ptrdiff_t count, double *sums,
                               ptrdiff_t stride) {
    for (ptrdiff_t a = 0; a < n_queries; a += 2)
        for (ptrdiff_t c = 0; c < count; c += MOMENT_GROUP) {
            vec sum[12];
            double totals[12];
            UNROLL for (int k = 0; k < 12; k++) sum[k] = v_set(0);
            for (int i = 0; i < LEAF; i += LANES) {
                vec first = v_load(weights + a * LEAF + i);
                vec second = v_load(weights + (a + 1) * LEAF + i);
                UNROLL for (int k = 0; k < MOMENT_GROUP; k++) {
                    vec product = v_load(products + (c + k) * LEAF + i);
                    sum[k] = v_fma(first, product, sum[k]);
                    sum[6 + k] = v_fma(second, product, sum[6 + k]);
                }
            }
            UNROLL for (int k = 0; k < 12; k += LANES) v_store(totals + k, v_sums(sum + k));
            double *to = sums + which[a] * stride + c;
            UNROLL for (int k = 0; k < MOMENT_GROUP; k++) to[k] += totals[k];
            if (a + 1 == n_queries) continue;
            to = sums + which[a + 1] * stride + c;
            UNROLL for (int k = 0; k < MOMENT_GROUP; k++) to[k] += totals[6 + k];
        }
}
