/* Gradients and steps of least squares over dense rows. With r the residual of a row x, the
 * kernels add up w r x, and return the sum of w r². */

/* What is the same for every row. The last vector of a row may reach into whatever follows it. */
typedef struct {
    DenseRows rows;
    ptrdiff_t last; /* where the last vector starts */
    vmask inside;   /* its lanes that belong to the row */
    ptrdiff_t width;
    uintptr_t loadable_below; /* rows from here on cannot be read as vectors where they lie */
    ptrdiff_t ahead, prefetch_step, prefetches;
} LEVEL(Reader);

INLINE LEVEL(Reader) LEVEL(reader_of)(const DenseRows *rows) {
    const Matrix *X = &rows->X;
    const ptrdiff_t p = X->columns, size = X->is_float32 ? 4 : 8;
    LEVEL(Reader) reader;
    reader.rows = *rows;
    reader.last = round_up(p, LANES) - LANES;
    reader.width = round_up(p, MAX_LANES);
    double lane[LANES];
    for (int l = 0; l < LANES; l++) lane[l] = (double)(reader.last + l);
    reader.inside = V_WHERE(v_load(lane) < v_set((double)p));
    const char *highest = matrix_address(X, X->row_stride > 0 ? X->rows - 1 : 0, 0);
    const int adjacent = X->column_stride == size;
    reader.loadable_below =
        adjacent && size == 8 ? (uintptr_t)highest + 1 - 8 * (reader.last + LANES - p) : 0;
    reader.prefetch_step = adjacent ? 64 : X->column_stride;
    reader.prefetches = adjacent ? (p * size + 63) / 64 : p - 1;
    reader.ahead = reader.prefetches * 64 > LONG_ROW_BYTES ? LONG_ROWS_AHEAD : ROWS_AHEAD;
    if (reader.prefetches > MOST_PREFETCHES) reader.prefetches = MOST_PREFETCHES;
    return reader;
}

INLINE void LEVEL(prefetch_row)(const LEVEL(Reader) *reader, ptrdiff_t i) {
    const DenseRows *rows = &reader->rows;
    const char *row = matrix_address(&rows->X, i, 0);
    for (ptrdiff_t k = 0; k < reader->prefetches; k++) PREFETCH(row + k * reader->prefetch_step);
    PREFETCH(matrix_address(&rows->X, i, rows->X.columns - 1));
    PREFETCH(matrix_address(&rows->y, i, 0));
    if (rows->weights) PREFETCH(rows->weights + i);
}

KERNEL void LEVEL(gather_row)(const char *row, ptrdiff_t p, ptrdiff_t stride, int is_float32,
                              double *out) {
    if (is_float32 && stride == 4)
        for (ptrdiff_t j = 0; j < p; j++) out[j] = ((const float *)row)[j];
    else
        for (ptrdiff_t j = 0; j < p; j++) out[j] = read_number(row + j * stride, is_float32);
}

/* Row i: where it lies if that will do, else converted into row `slot` of the scratch space. */
INLINE const double *LEVEL(read_row)(const LEVEL(Reader) *reader, ptrdiff_t i, int slot) {
    const DenseRows *rows = &reader->rows;
    const char *address = matrix_address(&rows->X, i, 0);
    const double *x = (const double *)address;
    double *out = rows->scratch + slot * reader->width;
    if ((uintptr_t)address >= reader->loadable_below) {
        LEVEL(gather_row)(address, rows->X.columns, rows->X.column_stride, rows->X.is_float32, out);
        x = out;
    }
    if (!rows->scale) return x;
    for (ptrdiff_t j = 0; j <= reader->last; j += LANES)
        v_store(out + j, (v_load(x + j) - v_load(rows->shift + j)) * v_load(rows->scale + j));
    return out;
}

INLINE vec LEVEL(last_of)(const LEVEL(Reader) *reader, const double *x) {
    return v_keep(reader->inside, v_load(x + reader->last));
}

INLINE double LEVEL(target_at)(const DenseRows *rows, ptrdiff_t i) {
    return *(const double *)matrix_address(&rows->y, i, 0);
}

/* Adds LANES rows to the slopes' gradient, and their w r and w r² to totals[0] and totals[1]. */
INLINE void LEVEL(add_group)(const LEVEL(Reader) *reader, const double *const *x, vec y, vec w,
                             const double *theta, double *gradient, vec *totals) {
    const DenseRows *rows = &reader->rows;
    const ptrdiff_t last = reader->last;
    vec sum[LANES], end[LANES];
    UNROLL for (int l = 0; l < LANES; l++) {
        end[l] = LEVEL(last_of)(reader, x[l]);
        sum[l] = end[l] * v_load(theta + 1 + last);
    }
    for (ptrdiff_t j = 0; j < last; j += LANES)
        UNROLL for (int l = 0; l < LANES; l++)
            sum[l] = v_fma(v_load(x[l] + j), v_load(theta + 1 + j), sum[l]);
    y = (y - v_set(rows->y_shift)) * v_set(rows->y_scale);
    const vec r = v_sums(sum) + (v_set(theta[0] * rows->one) - y), wr = w * r;
    totals[0] += wr;
    totals[1] = v_fma(wr, r, totals[1]);
    double factor[LANES];
    v_store(factor, wr);
    vec g = v_load(gradient + 1 + last);
    UNROLL for (int l = 0; l < LANES; l++) {
        sum[l] = v_set(factor[l]);
        g = v_fma(end[l], sum[l], g);
    }
    v_store(gradient + 1 + last, g);
    for (ptrdiff_t j = 0; j < last; j += LANES) {
        g = v_load(gradient + 1 + j);
        UNROLL for (int l = 0; l < LANES; l++) g = v_fma(v_load(x[l] + j), sum[l], g);
        v_store(gradient + 1 + j, g);
    }
}

/* Rows order[start:stop], or start:stop if there is no order, of any layout and weight. */
INLINE double LEVEL(add_any)(const DenseRows *rows, const ptrdiff_t *order, ptrdiff_t start,
                             ptrdiff_t stop, const double *theta, double *gradient) {
    const LEVEL(Reader) reader = LEVEL(reader_of)(rows);
    vec totals[2] = {v_set(0), v_set(0)};
    for (ptrdiff_t k = start; k < stop; k += LANES) {
        const double *x[LANES];
        double y[LANES], w[LANES];
        UNROLL for (int l = 0; l < LANES; l++) {
            x[l] = rows->scratch + MAX_LANES * reader.width;
            y[l] = reader.rows.y_shift;
            w[l] = 0;
            if (k + l >= stop) continue;
            const ptrdiff_t i = order ? order[k + l] : k + l;
            if (order) LEVEL(prefetch_row)(&reader, order[k + l + reader.ahead]);
            w[l] = reader.rows.weights ? reader.rows.weights[i] : 1;
            if (w[l] == 0) continue;
            x[l] = LEVEL(read_row)(&reader, i, l);
            y[l] = LEVEL(target_at)(&reader.rows, i);
        }
        LEVEL(add_group)(&reader, x, v_load(y), v_load(w), theta, gradient, totals);
    }
    gradient[0] += v_sum(totals[0]) * rows->one;
    return v_sum(totals[1]);
}

KERNEL double LEVEL(add_listed)(const DenseRows *rows, const ptrdiff_t *order, ptrdiff_t n,
                                const double *theta, double *gradient) {
    return LEVEL(add_any)(rows, order, 0, n, theta, gradient);
}

/* Whole groups of raw float64 rows in ascending memory, none of them at its end or absent. */
INLINE double LEVEL(add_in_place)(const DenseRows *rows, ptrdiff_t last, ptrdiff_t start,
                                  ptrdiff_t stop, const double *theta, double *gradient) {
    LEVEL(Reader) reader = LEVEL(reader_of)(rows);
    reader.last = last; /* a constant for short rows, so that their loops unroll */
    const ptrdiff_t stride = rows->X.row_stride;
    vec totals[2] = {v_set(0), v_set(0)};
    for (ptrdiff_t i = start; i < stop; i += LANES) {
        const char *first = matrix_address(&reader.rows.X, i, 0);
        const double *x[LANES];
        double y[LANES];
        UNROLL for (int l = 0; l < LANES; l++) {
            x[l] = (const double *)(first + l * stride);
            y[l] = LEVEL(target_at)(&reader.rows, i + l);
        }
        for (ptrdiff_t byte = 0; byte < 8 * LANES * (last + LANES); byte += 64)
            PREFETCH(first + LANES * stride + BYTES_AHEAD + byte);
        const vec w = reader.rows.weights ? v_load(reader.rows.weights + i) : v_set(1);
        LEVEL(add_group)(&reader, x, v_load(y), w, theta, gradient, totals);
    }
    gradient[0] += v_sum(totals[0]) * rows->one;
    return v_sum(totals[1]);
}

INLINE vec LEVEL(column_lanes)(const char *column, ptrdiff_t i, int is_float32) {
    return is_float32 ? v_load_floats((const float *)column + i)
                      : v_load((const double *)column + i);
}

/* n rows, a multiple of LANES, of an array whose columns are contiguous. */
INLINE double LEVEL(add_by_columns)(const DenseRows *rows, int is_float32, ptrdiff_t start,
                                    ptrdiff_t n, const double *theta, double *gradient) {
    double r[COLUMN_BLOCK_ROWS], w[COLUMN_BLOCK_ROWS], squares = 0, sum = 0;
    for (ptrdiff_t i = 0; i < n; i++) {
        w[i] = rows->weights ? rows->weights[start + i] : 1;
        r[i] = theta[0] * rows->one
               - (LEVEL(target_at)(rows, start + i) - rows->y_shift) * rows->y_scale;
    }
    for (ptrdiff_t j = 0; j < rows->X.columns; j++) {
        const char *column = matrix_address(&rows->X, start, j);
        const vec shift = v_set(rows->scale ? rows->shift[j] : 0);
        const vec slope = v_set(theta[1 + j] * (rows->scale ? rows->scale[j] : 1));
        for (ptrdiff_t i = 0; i < n; i += LANES) {
            const vec x = LEVEL(column_lanes)(column, i, is_float32) - shift;
            v_store(r + i, v_fma(x, slope, v_load(r + i)));
        }
    }
    for (ptrdiff_t i = 0; i < n; i++) {
        const double residual = w[i] == 0 ? 0 : r[i];
        r[i] = w[i] * residual;
        sum += r[i];
        squares += r[i] * residual;
    }
    gradient[0] += sum * rows->one;
    for (ptrdiff_t j = 0; j < rows->X.columns; j++) {
        const char *column = matrix_address(&rows->X, start, j);
        const vec shift = v_set(rows->scale ? rows->shift[j] : 0);
        vec g = v_set(0);
        for (ptrdiff_t i = 0; i < n; i += LANES) {
            const vec x = LEVEL(column_lanes)(column, i, is_float32) - shift;
            g += v_keep(V_WHERE(v_load(w + i) > v_set(0)), x) * v_load(r + i);
        }
        gradient[1 + j] += v_sum(g) * (rows->scale ? rows->scale[j] : 1);
    }
    return squares;
}

KERNEL double LEVEL(add_range)(const DenseRows *rows, int all_present, ptrdiff_t start,
                               ptrdiff_t stop, const double *theta, double *gradient) {
    const Matrix *X = &rows->X;
    const ptrdiff_t size = X->is_float32 ? 4 : 8, last = round_up(X->columns, LANES) - LANES;
    double squares = 0;
    if (X->row_stride == size) {
        ptrdiff_t block = round_up(COLUMN_BLOCK_NUMBERS / X->columns + 64, LANES);
        if (block > COLUMN_BLOCK_ROWS) block = COLUMN_BLOCK_ROWS;
        for (; stop - start >= LANES; start += block) {
            if (block > stop - start) block = (stop - start) / LANES * LANES;
            squares += X->is_float32
                           ? LEVEL(add_by_columns)(rows, 1, start, block, theta, gradient)
                           : LEVEL(add_by_columns)(rows, 0, start, block, theta, gradient);
        }
    } else if (size == 8 && X->column_stride == 8 && X->row_stride >= 8 && !rows->scale
               && all_present && stop - start > 2 * LANES) {
        const ptrdiff_t end = start + (stop - start - LANES) / LANES * LANES;
        switch (last / LANES) {
        case 0: squares = LEVEL(add_in_place)(rows, 0, start, end, theta, gradient); break;
        case 1: squares = LEVEL(add_in_place)(rows, LANES, start, end, theta, gradient); break;
        case 2: squares = LEVEL(add_in_place)(rows, 2 * LANES, start, end, theta, gradient); break;
        default: squares = LEVEL(add_in_place)(rows, last, start, end, theta, gradient);
        }
        start = end;
    }
    return squares + LEVEL(add_any)(rows, NULL, start, stop, theta, gradient);
}

/* θ -= rate (gradient / n + diagonal θ + pull), and clears the gradient. */
KERNEL void LEVEL(take_step)(ptrdiff_t width, double rate, ptrdiff_t n, const double *diagonal,
                             const double *pull, double *gradient, double *theta) {
    const double share = 1.0 / (double)n;
    theta[0] -= rate * (gradient[0] * share + (diagonal[0] * theta[0] + pull[0]));
    gradient[0] = 0;
    for (ptrdiff_t j = 1; j <= width; j += LANES) {
        const vec old = v_load(theta + j), rest = v_fma(v_load(diagonal + j), old, v_load(pull + j));
        v_store(theta + j, v_fma(v_set(-rate), v_fma(v_load(gradient + j), v_set(share), rest), old));
        v_store(gradient + j, v_set(0));
    }
}

INLINE double LEVEL(step_each)(const DenseRows *rows, const ptrdiff_t *order, ptrdiff_t n,
                               double rate, int pulled, const double *diagonal, const double *pull,
                               double *theta) {
    const LEVEL(Reader) reader = LEVEL(reader_of)(rows);
    const ptrdiff_t last = reader.last;
    const double one = rows->one;
    double intercept = theta[0], squares = 0, *slopes = theta + 1;
    for (ptrdiff_t k = 0; k < n; k++) {
        const ptrdiff_t i = order[k];
        LEVEL(prefetch_row)(&reader, order[k + reader.ahead]);
        const double *x = LEVEL(read_row)(&reader, i, 0);
        const double w = reader.rows.weights ? reader.rows.weights[i] : 1;
        const double y =
            (LEVEL(target_at)(&reader.rows, i) - reader.rows.y_shift) * reader.rows.y_scale;
        /* Each step waits for the one before, so the dot product is two short chains. */
        const vec end = LEVEL(last_of)(&reader, x);
        vec odd = end * v_load(slopes + last), even = v_set(0);
        ptrdiff_t j = 0;
        for (; j + LANES < last; j += 2 * LANES) {
            even = v_fma(v_load(x + j), v_load(slopes + j), even);
            odd = v_fma(v_load(x + j + LANES), v_load(slopes + j + LANES), odd);
        }
        if (j < last) even = v_fma(v_load(x + j), v_load(slopes + j), even);
        const double r = v_sum(even + odd) + (intercept * one - y), move = (-rate * w) * r;
        squares += w * r * r;
        if (pulled) {
            intercept -= rate * (diagonal[0] * intercept + pull[0]);
            for (j = 0; j <= last; j += LANES) {
                const vec old = v_load(slopes + j);
                const vec rest = v_fma(v_load(diagonal + 1 + j), old, v_load(pull + 1 + j));
                v_store(slopes + j, v_fma(v_set(-rate), rest, old));
            }
        }
        intercept += move * one;
        for (j = 0; j < last; j += LANES)
            v_store(slopes + j, v_fma(v_set(move), v_load(x + j), v_load(slopes + j)));
        v_store(slopes + last, v_fma(v_set(move), end, v_load(slopes + last)));
    }
    theta[0] = intercept;
    return squares;
}

/* n batches of one row each. Unless `pulled`, the diagonal and the pull are zero. */
KERNEL double LEVEL(step_by_rows)(const DenseRows *rows, const ptrdiff_t *order, ptrdiff_t n,
                                  double rate, int pulled, const double *diagonal,
                                  const double *pull, double *theta) {
    return pulled ? LEVEL(step_each)(rows, order, n, rate, 1, diagonal, pull, theta)
                  : LEVEL(step_each)(rows, order, n, rate, 0, diagonal, pull, theta);
}

/* For each column, adds up w x and w x², and raises `largest` to |x|. */
KERNEL void LEVEL(sum_columns)(const DenseRows *rows, ptrdiff_t start, ptrdiff_t stop, double *sums,
                               double *squares, double *largest) {
    const LEVEL(Reader) reader = LEVEL(reader_of)(rows);
    for (ptrdiff_t i = start; i < stop; i++) {
        const double w = rows->weights ? rows->weights[i] : 1;
        if (w == 0) continue;
        const double *row = LEVEL(read_row)(&reader, i, 0);
        for (ptrdiff_t j = 0; j <= reader.last; j += LANES) {
            const vec x = j < reader.last ? v_load(row + j) : LEVEL(last_of)(&reader, row);
            const vec wx = v_set(w) * x;
            v_store(sums + j, v_load(sums + j) + wx);
            v_store(squares + j, v_fma(wx, x, v_load(squares + j)));
            v_store(largest + j, v_max(v_abs(x), v_load(largest + j)));
        }
    }
}

/* out[i] = w ‖x‖², the intercept's column included. */
KERNEL void LEVEL(square_rows)(const DenseRows *rows, ptrdiff_t start, ptrdiff_t stop, double *out) {
    const LEVEL(Reader) reader = LEVEL(reader_of)(rows);
    for (ptrdiff_t i = start; i < stop; i++) {
        const double w = rows->weights ? rows->weights[i] : 1;
        const double *x = LEVEL(read_row)(&reader, i, 0);
        vec sum = LEVEL(last_of)(&reader, x) * LEVEL(last_of)(&reader, x);
        for (ptrdiff_t j = 0; j < reader.last; j += LANES)
            sum = v_fma(v_load(x + j), v_load(x + j), sum);
        out[i] = w == 0 ? 0 : w * (v_sum(sum) + rows->one * rows->one);
    }
}
