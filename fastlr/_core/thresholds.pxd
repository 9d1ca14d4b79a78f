cdef extern from "simd/thresholds.h":
    const double ARITHMETIC_NOISE, SAFELY_LARGE, SAFELY_SMALL
