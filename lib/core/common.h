/* Small things that every layer uses. */
#ifndef QP_CORE_COMMON_H
#define QP_CORE_COMMON_H

#include <qplanes/base.h>

#include <stdlib.h>
#include <string.h>

#if __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__ || __SIZEOF_SIZE_T__ != 8
#error "qplanes needs a 64-bit little-endian machine"
#endif

#ifdef __CUDACC__
#define QP_INLINE static __host__ __device__ __forceinline__
#define QP_UNROLL _Pragma("unroll")
#define QP_UNROLL_ON_GPU QP_UNROLL
#define QP_KEEP_LOOP _Pragma("unroll 1")
#define QP_STATIC static __host__ __device__
#define QP_RESTRICT __restrict__
#else
#define QP_UNROLL _Pragma("GCC unroll 8")
#define QP_INLINE static inline __attribute__((always_inline))
#define QP_UNROLL_ON_GPU
#define QP_KEEP_LOOP
#define QP_STATIC static inline
#define QP_RESTRICT restrict
#endif
#define QP_COUNT(array) (sizeof(array) / sizeof((array)[0]))

/* States an invariant for the analyzer. UBSan checks it. */
#define QP_ASSUME(condition) ((condition) ? (void)0 : __builtin_unreachable())

/* Calls `release` with the variable's address when it leaves scope. */
#define QP_SCOPED(release) __attribute__((cleanup(release)))

/* For QP_SCOPED on any pointer from malloc. */
void qp_drop_memory(void *pointer_address);

QP_INLINE int64_t qp_min(int64_t a, int64_t b) {
    return a < b ? a : b;
}

QP_INLINE int64_t qp_max(int64_t a, int64_t b) {
    return a > b ? a : b;
}

QP_INLINE int64_t qp_divide_up(int64_t count, int64_t unit) {
    return count / unit + (count % unit != 0);
}

QP_INLINE int64_t qp_round_up(int64_t count, int64_t unit) {
    return qp_divide_up(count, unit) * unit;
}

#endif
