/* The instruction sets that kernels are compiled for, and the choice among them at run time.
 *
 * A family of kernels is two headers. `name_kernels.h` is written once against vector.h and wraps
 * each function's name in LEVEL(). `name.h` declares the shared types, then
 *
 *     #define FASTLR_KERNELS "name_kernels.h"
 *     #include "each_level.h"
 *     #define kernel(level, ...) AT_LEVEL(kernel, level)(__VA_ARGS__)
 */
#ifndef FASTLR_LEVELS_H
#define FASTLR_LEVELS_H

#include <math.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

/* FASTLR_PLAIN_C forces the build that compilers without vector extensions get. */
#if defined(__GNUC__) && !defined(FASTLR_PLAIN_C) && (defined(__x86_64__) || defined(__aarch64__))
#define FASTLR_VECTORS 1
#else
#define FASTLR_VECTORS 0
#endif

#if FASTLR_VECTORS && defined(__x86_64__)
#define FASTLR_HAVE_AVX2 1
#include <immintrin.h>
#define AT_LEVEL(name, level) ((level) ? name##_avx2 : name##_baseline)
#else
#define FASTLR_HAVE_AVX2 0
#define AT_LEVEL(name, level) ((void)(level), name##_baseline)
#endif

#if FASTLR_VECTORS && defined(__aarch64__)
#include <arm_neon.h>
#endif

#ifdef __GNUC__
#define INLINE static inline __attribute__((always_inline, unused))
#define KERNEL static __attribute__((unused))
#define PREFETCH(address) __builtin_prefetch(address)
#define UNROLL _Pragma("GCC unroll 16")
#else
#define INLINE static inline
#define KERNEL static
#define PREFETCH(address) ((void)(address))
#define UNROLL
#endif

/* Stops the compiler from loading a value again for each instruction that uses it. */
#if FASTLR_HAVE_AVX2
#define KEEP_IN_REGISTER(value) __asm__("" : "+x"(value))
#else
#define KEEP_IN_REGISTER(value) ((void)0)
#endif

/* Buffers padded to a multiple of this many doubles suit every level. */
#define MAX_LANES 4

INLINE ptrdiff_t round_up(ptrdiff_t n, ptrdiff_t step) { return (n + step - 1) / step * step; }

INLINE int best_level(void) {
#if FASTLR_HAVE_AVX2
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
#else
    return 0;
#endif
}

#endif
