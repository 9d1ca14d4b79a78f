#if LANES > 1
typedef uint64_t LEVEL(vword) __attribute__((vector_size(8 * LANES)));
#else
typedef uint64_t LEVEL(vword);
#endif

/* x = 2^x to 2e-14, for four vectors at once so that their chains of latency overlap. An error in
 * a weight is not magnified by the solve, since both sides of the equations share it. */
INLINE void LEVEL(exp2_of_four)(vec *x, int may_underflow) {
    /* The Chebyshev interpolant of 2^r on [-1/2, 1/2], highest power first. */
    static const double series[10] = {
        1.0205905413765595e-07, 1.325964524488711e-06, 1.5252672924850737e-05,
        0.0001540343375125101, 0.0013333558200794592, 0.009618129193934313,
        0.05550410866465167, 0.2402265069564034, 0.6931471805599462,
        1.0000000000000135};
    const vec rounder = v_set(6755399441055744.0); /* 1.5·2^52: a sum ends in the integer */
    vec rest[4], power[4];
    UNROLL for (int v = 0; v < 4; v++) {
        rest[v] = x[v] - ((x[v] + rounder) - rounder);
        power[v] = v_set(series[0]);
    }
    UNROLL for (int k = 1; k < 10; k++)
        UNROLL for (int v = 0; v < 4; v++) power[v] = v_fma(power[v], rest[v], v_set(series[k]));
    UNROLL for (int v = 0; v < 4; v++) {
        LEVEL(vword) exponent = (LEVEL(vword))v_bits(x[v] + rounder) << 52;
        vec scaled = v_from_bits((vmask)((LEVEL(vword))v_bits(power[v]) + exponent));
        x[v] = may_underflow ? v_keep(V_WHERE(x[v] > v_set(LOWEST_POWER)), scaled) : scaled;
    }
}
