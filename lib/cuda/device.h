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
#define ON_GPU(on_device, on_host) on_device
#else
/* The host runs one thread after another. */
#define ON_GPU(on_device, on_host) on_host
#endif

#include "kernels/floats.h"

QP_INLINE void atomic_and(uint32_t *word, uint32_t bits) {
    ON_GPU(atomicAnd(word, bits), *word &= bits);
}

QP_INLINE void atomic_or(uint32_t *word, uint32_t bits) {
    ON_GPU(atomicOr(word, bits), *word |= bits);
}

/* Most updates of a flag or an extreme change nothing, and then need no atomic. */
QP_INLINE void note_bits(uint32_t *seen, uint32_t bits) {
    if (bits & ~*seen)
        atomic_or(seen, bits);
}

QP_INLINE void total_min(int64_t *least, int64_t value) {
    if (value < *least)
        ON_GPU(atomicMin((long long *)least, (long long)value), *least = value);
}

QP_INLINE void total_max(int64_t *greatest, int64_t value) {
    if (value > *greatest)
        ON_GPU(atomicMax((long long *)greatest, (long long)value), *greatest = value);
}

/* It wraps, and returns the total before. */
QP_INLINE int64_t total_add(int64_t *total, int64_t value) {
    uint64_t step = (uint64_t)value;
    return (int64_t)ON_GPU(atomicAdd((unsigned long long *)total, (unsigned long long)step),
                           ((*(uint64_t *)total += step) - step));
}

/* Stores the value if the slot holds zero, and returns what it held. */
QP_INLINE uint64_t claim_slot(uint64_t *slot, uint64_t value) {
    uint64_t held = *slot;
    if (held)
        return held;
    return ON_GPU(atomicCAS((unsigned long long *)slot, 0, (unsigned long long)value),
                  (*slot = value, 0));
}

QP_INLINE uint16_t to_float16(float value) {
    uint16_t half;
    ON_GPU(asm("cvt.rn.f16.f32 %0, %1;" : "=h"(half) : "f"(value)), half = narrow_float16(value));
    return half;
}

#endif
