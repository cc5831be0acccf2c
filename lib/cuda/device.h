/* The instructions that differ between a GPU and the host, which also compiles every kernel. */
#ifndef QP_CUDA_DEVICE_H
#define QP_CUDA_DEVICE_H

#ifdef __CUDA_ARCH__
// NOLINTBEGIN(*-reserved-identifier,cert-dcl*): nvcc lacks these builtins in device code
#define __builtin_clzll(bits) __clzll((long long)(bits))
#define __builtin_popcount __popc
#define __builtin_bswap32(bits) __byte_perm(bits, 0, 0x0123)
#define __builtin_sqrt sqrt
// NOLINTEND(*-reserved-identifier,cert-dcl*)
#define ATOMIC(on_device, on_host) on_device
#else
/* The host runs one thread after another. */
#define ATOMIC(on_device, on_host) on_host
#endif

#include "core/common.h"

QP_INLINE void atomic_and(uint32_t *word, uint32_t bits) {
    ATOMIC(atomicAnd(word, bits), *word &= bits);
}

QP_INLINE void atomic_or(uint32_t *word, uint32_t bits) {
    ATOMIC(atomicOr(word, bits), *word |= bits);
}

QP_INLINE void atomic_add(int64_t *total, int64_t value) {
    ATOMIC(atomicAdd((unsigned long long *)total, (unsigned long long)value),
           *total = (int64_t)((uint64_t)*total + (uint64_t)value));
}

QP_INLINE void atomic_min(int64_t *least, int64_t value) {
    ATOMIC(atomicMin((long long *)least, (long long)value), *least = qp_min(*least, value));
}

QP_INLINE void atomic_max(int64_t *greatest, int64_t value) {
    ATOMIC(atomicMax((long long *)greatest, (long long)value),
           *greatest = qp_max(*greatest, value));
}

#endif
