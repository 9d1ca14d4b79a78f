INLINE void LEVEL(add_sums)(const vec *four, double *to) {
    UNROLL for (int j = 0; j < 4; j += LANES) v_store(to + j, v_load(to + j) + v_sums(four + j));
}

/* `height` columns at `a` times four at `b`: with 3, twelve sums and four operands fill the
 * sixteen registers. */
INLINE void LEVEL(plain_tile)(int height, ptrdiff_t rows, const double *a, const double *b,
                              ptrdiff_t stride, double *sums, ptrdiff_t width, Stream one,
                              Stream two) {
    vec sum[3][4];
    UNROLL for (int i = 0; i < height; i++) {
        PREFETCH(sums + i * width);
        UNROLL for (int j = 0; j < 4; j++) sum[i][j] = v_set(0);
    }
    for (const double *end = a + rows; a < end; a += 2 * LANES, b += 2 * LANES) {
        PREFETCH(one.at);
        PREFETCH(two.at);
        one.at += one.step;
        two.at += two.step;
        UNROLL for (int r = 0; r < 2 * LANES; r += LANES) {
            vec left[3];
            UNROLL for (int i = 0; i < height; i++) left[i] = v_load(a + i * stride + r);
            UNROLL for (int j = 0; j < 4; j++) {
                vec right = v_load(b + j * stride + r);
                KEEP_IN_REGISTER(right);
                UNROLL for (int i = 0; i < height; i++) sum[i][j] = v_fma(left[i], right, sum[i][j]);
            }
        }
    }
    UNROLL for (int i = 0; i < height; i++) LEVEL(add_sums)(sum[i], sums + i * width);
}

/* Four columns times themselves: the lower triangle only. */
INLINE void LEVEL(diagonal_tile)(ptrdiff_t rows, const double *a, ptrdiff_t stride, double *sums,
                                 ptrdiff_t width, Stream one, Stream two) {
    vec sum[4][4];
    UNROLL for (int i = 0; i < 4; i++) UNROLL for (int j = 0; j < 4; j++) sum[i][j] = v_set(0);
    for (const double *end = a + rows; a < end; a += 2 * LANES) {
        PREFETCH(one.at);
        PREFETCH(two.at);
        one.at += one.step;
        two.at += two.step;
        UNROLL for (int r = 0; r < 2 * LANES; r += LANES) {
            vec x[4];
            UNROLL for (int i = 0; i < 4; i++) {
                x[i] = v_load(a + i * stride + r);
                UNROLL for (int j = 0; j <= i; j++) sum[i][j] = v_fma(x[i], x[j], sum[i][j]);
            }
        }
    }
    UNROLL for (int i = 0; i < 4; i++) LEVEL(add_sums)(sum[i], sums + i * width);
}

KERNEL void LEVEL(plain_gram)(const PanelShape *shape, const double *panel, double *sums,
                              ptrdiff_t sums_stride, Lookahead *ahead) {
    const ptrdiff_t rows = shape->rows, stride = shape->stride, steps = rows / (2 * LANES);
    const ptrdiff_t band = round_up(STREAMED_DOUBLES / stride, 12);
    const ptrdiff_t tiles = 1 + shape->width * (2 * shape->columns - shape->width) / 24;
    const ptrdiff_t even = round_up(1 + ahead->total / (2 * steps * tiles), 16);
    const ptrdiff_t step = even < 64 && !shape->first ? even : 64;
    for (ptrdiff_t top = shape->first; top < shape->columns; top += band) {
        const ptrdiff_t bottom = top + band < shape->columns ? top + band : shape->columns;
        for (ptrdiff_t j = 0; j < shape->width && j < bottom; j += 4) {
            const double *b = panel + j * stride;
            for (ptrdiff_t i = top > j ? top : j, height; i < bottom; i += height) {
                const Stream one = lookahead_next(ahead, steps, step, b);
                const Stream two = lookahead_next(ahead, steps, step, b);
                const double *a = panel + i * stride;
                double *to = sums + i * sums_stride + j;
                const ptrdiff_t left = bottom - i;
                if (i == j && (left > 3 || bottom == shape->columns)) {
                    height = 4;
                    LEVEL(diagonal_tile)(rows, a, stride, to, sums_stride, one, two);
                } else if (left == 1) {
                    height = 1;
                    LEVEL(plain_tile)(1, rows, a, b, stride, to, sums_stride, one, two);
                } else if (left == 2 || left == 4) { /* two tiles of 2 beat a 3 and a 1 */
                    height = 2;
                    LEVEL(plain_tile)(2, rows, a, b, stride, to, sums_stride, one, two);
                } else {
                    height = 3;
                    LEVEL(plain_tile)(3, rows, a, b, stride, to, sums_stride, one, two);
                }
            }
        }
    }
}

/* One column times four, in double-double.
 *
 * Each sum starts from three times the product of the norms, which by Cauchy-Schwarz keeps it
 * within a factor of two of every later value. The difference of two successive values is then
 * exact, so a term's rounding error takes two operations to recover, not seven. */
INLINE void LEVEL(exact_tile)(ptrdiff_t rows, dd_array a, dd_array b, ptrdiff_t stride,
                              const double *a_norms, const double *b_norms, dd_array sums,
                              Stream one) {
    const vec bias = v_set(3) * v_load(a_norms);
    vec hi[4], lo[4];
    UNROLL for (int j = 0; j < 4; j++) {
        hi[j] = bias * v_load(b_norms + j * MAX_LANES);
        lo[j] = v_set(0);
    }
    for (ptrdiff_t r = 0; r < rows; r += LANES) {
        PREFETCH(one.at);
        one.at += one.step;
        const vdd left = vdd_load(a, r);
        UNROLL for (int j = 0; j < 4; j++) {
            const vdd right = vdd_load(b, j * stride + r);
#if HAS_FMA
            const vec next = v_fma(left.hi, right.hi, hi[j]);
            const vec lost = v_fma(left.hi, right.hi, hi[j] - next);
#else
            const vdd product = vdd_product(left.hi, right.hi);
            const vec next = hi[j] + product.hi;
            const vec lost = ((hi[j] - next) + product.hi) + product.lo;
#endif
            lo[j] += v_fma(left.lo, right.hi, v_fma(left.hi, right.lo, lost));
            hi[j] = next;
        }
    }
    UNROLL for (int j = 0; j < 4; j++) hi[j] -= bias * v_load(b_norms + j * MAX_LANES);
    UNROLL for (int j = 0; j < 4; j += LANES) {
        vec rest = v_sums(lo + j);
        v_transpose(hi + j);
        UNROLL for (int half = LANES / 2; half > 0; half /= 2)
            UNROLL for (int l = 0; l < half; l++) {
                const vdd pair = vdd_sum(hi[j + l], hi[j + l + half]);
                hi[j + l] = pair.hi;
                rest += pair.lo;
            }
        vdd_store(sums, j, vdd_add(vdd_load(sums, j), vdd_sum(hi[j], rest)));
    }
}

/* The norm of the entries of a column that fall in each lane. */
KERNEL void LEVEL(lane_norms)(ptrdiff_t rows, const double *column, double *norms) {
    vec sum[4] = {v_set(0), v_set(0), v_set(0), v_set(0)};
    for (ptrdiff_t r = 0; r < rows; r += 4 * LANES)
        UNROLL for (int u = 0; u < 4; u++) {
            const vec x = v_load(column + r + u * LANES);
            sum[u] = v_fma(x, x, sum[u]);
        }
    v_store(norms, v_sqrt((sum[0] + sum[1]) + (sum[2] + sum[3])));
}

/* `norms` holds MAX_LANES numbers per column, from `lane_norms`. */
KERNEL void LEVEL(exact_gram)(const PanelShape *shape, dd_array panel, const double *norms,
                              dd_array sums, ptrdiff_t sums_stride, Lookahead *ahead) {
    const ptrdiff_t rows = shape->rows, stride = shape->stride;
    const ptrdiff_t band = STREAMED_DOUBLES / (2 * stride);
    for (ptrdiff_t top = 0; top < shape->columns; top += band) {
        const ptrdiff_t bottom = top + band < shape->columns ? top + band : shape->columns;
        for (ptrdiff_t j = 0; j < shape->width && j < bottom; j += 4)
            for (ptrdiff_t i = top > j ? top : j; i < bottom; i++)
                LEVEL(exact_tile)(rows, dd_from(panel, i * stride), dd_from(panel, j * stride),
                                  stride, norms + i * MAX_LANES, norms + j * MAX_LANES,
                                  dd_from(sums, i * sums_stride + j),
                                  lookahead_next(ahead, rows / LANES, 32, norms));
    }
}

/* target −= the first `columns` columns of the panel, times `factors`. */
KERNEL void LEVEL(subtract_columns)(ptrdiff_t rows, ptrdiff_t columns, const double *panel,
                                    ptrdiff_t stride, const double *factors, double *target) {
    for (ptrdiff_t r = 0; r < rows; r += 4 * LANES) {
        vec even[4], odd[4];
        UNROLL for (int u = 0; u < 4; u++) even[u] = odd[u] = v_set(0);
        const double *x = panel + r;
        ptrdiff_t j = 0;
        for (; j + 2 <= columns; j += 2, x += 2 * stride)
            UNROLL for (int u = 0; u < 4; u++) {
                even[u] = v_fma(v_load(x + u * LANES), v_set(factors[j]), even[u]);
                odd[u] = v_fma(v_load(x + stride + u * LANES), v_set(factors[j + 1]), odd[u]);
            }
        UNROLL for (int u = 0; u < 4; u++) {
            if (j < columns) even[u] = v_fma(v_load(x + u * LANES), v_set(factors[j]), even[u]);
            double *to = target + r + u * LANES;
            v_store(to, v_load(to) - (even[u] + odd[u]));
        }
    }
}
