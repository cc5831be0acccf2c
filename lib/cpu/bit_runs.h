/* Reading and writing runs of bits that start anywhere in a plane. Reads go up to a vector past
 * either end of a run, which QP_STORAGE_MARGIN allows. Writes stay inside it. */
#ifndef QP_CPU_BIT_RUNS_H
#define QP_CPU_BIT_RUNS_H

#include "cpu/cpu.h"
#include "kernels/codes.h"

enum { WORD_BITS = 8 * VECTOR_BYTES, LINE_BITS = 8 * QP_CACHE_LINE, PREFETCH_BYTES = 1024 };

#define EACH_BYTE UINT64_C(0x0101010101010101)

QP_INLINE void prefetch_planes(qp_planes planes, int64_t count) {
    for (int p = 0; p < planes.type.bits; p++)
        prefetch((uintptr_t)plane_at(planes, p) + (planes.offset >> 3), count >> 3);
}

/* 64 elements, the first in the top bit. */
QP_INLINE uint64_t load_bits(const uint8_t *plane, int64_t at) {
    const uint8_t *bytes = plane + (at >> 3);
    uint64_t bits;
    memcpy(&bits, bytes, sizeof bits);
    return __builtin_bswap64(bits) << (at & 7) | (unsigned)bytes[8] >> (8 - (at & 7));
}

/* The top `count` bits, of at least one. */
QP_INLINE uint64_t first_bits(int64_t count) {
    return UINT64_MAX << (64 - qp_min(count, 64));
}

/* A vector of elements, laid out as in a plane. */
QP_INLINE vword load_word(const uint8_t *plane, int64_t at) {
    const uint8_t *bytes = plane + (at >> 3);
    int shift = (int)(at & 7);
    vword first = (vword)vbyte_load(bytes);
    if (!shift)
        return first;
    vword next = (vword)vbyte_load(bytes + 1) >> (8 - shift);
    return next ^ ((first << shift ^ next) & EACH_BYTE * (uint8_t)(0xff << shift));
}

/* A word whose first `count` elements are ones. */
QP_INLINE vword first_of_word(int64_t count) {
    static const uint64_t ones_then_zeros[17] = {-1, -1, -1, -1, -1, -1, -1, -1};
    return load_word((const uint8_t *)ones_then_zeros, 512 - qp_min(count, WORD_BITS));
}

/* The first element that is set, of which there is one. */
QP_INLINE int first_set(vword bits) {
    int lane = 0;
    while (!bits[lane])
        lane++;
    return 64 * lane + __builtin_clzll(__builtin_bswap64(bits[lane]));
}

QP_INLINE int64_t count_ones_in(const uint8_t *plane, int64_t at, int64_t count) {
    if (count <= 64)
        return count ? __builtin_popcountll(load_bits(plane, at) & first_bits(count)) : 0;
    /* Count from the start of a byte, and take off the bits before the run. */
    int before = __builtin_popcount(plane[at >> 3] >> (8 - (at & 7)));
    int64_t end = at + count;
    vword sums = {0};
    for (at &= ~7; at + LINE_BITS < end; at += LINE_BITS) {
        vword partial = {0};
        prefetch((uintptr_t)plane + (at >> 3) + PREFETCH_BYTES, 1);
        for (int part = 0; part < QP_CACHE_LINE; part += VECTOR_BYTES)
            partial = vword_add_ones(partial, (vword)vbyte_load(plane + (at >> 3) + part));
        sums += vword_widen_ones(partial);
    }
    for (; at + WORD_BITS < end; at += WORD_BITS)
        sums += vword_popcount(load_word(plane, at));
    sums += vword_popcount(load_word(plane, at) & first_of_word(end - at));
    return (int64_t)vword_sum(sums) - before;
}

/* Another thread may be writing the rest of a shared byte. */
QP_INLINE void merge_byte(uint8_t *byte, uint8_t bits, uint8_t mask, bool is_shared) {
    if (is_shared)
        __atomic_fetch_xor(byte, (__atomic_load_n(byte, __ATOMIC_RELAXED) ^ bits) & mask,
                           __ATOMIC_RELAXED);
    else
        *byte ^= (*byte ^ bits) & mask;
}

QP_INLINE vword reverse_word(vword bits) {
    bits = (vword)vbyte_reverse((vbyte)bits);
    bits = (bits >> 4 & EACH_BYTE * 0x0f) | (bits << 4 & EACH_BYTE * 0xf0);
    bits = (bits >> 2 & EACH_BYTE * 0x33) | (bits << 2 & EACH_BYTE * 0xcc);
    return (bits >> 1 & EACH_BYTE * 0x55) | (bits << 1 & EACH_BYTE * 0xaa);
}

/* The elements at `at`, at + step and so on, for a step of 1, 0 or -1. */
QP_INLINE vbyte run_word(const uint8_t *plane, int64_t at, int step) {
    if (step == 0)
        return (vbyte){0} - (uint8_t)(plane[at >> 3] >> (~at & 7) & 1);
    return (vbyte)(step > 0 ? load_word(plane, at)
                            : reverse_word(load_word(plane, at - (WORD_BITS - 1))));
}

QP_INLINE uint8_t run_byte(const uint8_t *plane, int64_t at, int step) {
    if (step > 0)
        // NOLINTNEXTLINE(clang-analyzer-core.*): the caller masks off what lies past the run
        return (plane[at >> 3] << 8 | plane[(at >> 3) + 1]) >> (8 - (at & 7));
    return run_word(plane, at, step)[0];
}

typedef enum {
    SHARED_HEAD = 1, /* the run's first byte may be another thread's too */
    SHARED_TAIL = 2,
    SHARED_ENDS = SHARED_HEAD | SHARED_TAIL,
    STREAMED = 4 /* bypass the cache; the task then ends with vbyte_fence */
} run_flags;

QP_INLINE void copy_whole_bytes(const uint8_t *from, int64_t at, int step, uint8_t *to,
                                int64_t nbytes, bool streams) {
    if (nbytes < VECTOR_BYTES) {
        vbyte_store_first(to, run_word(from, at, step), (int)nbytes);
        return;
    }
    int64_t done = 0;
    if (nbytes >= 4 * QP_CACHE_LINE) {
        int64_t ahead = (int64_t)(-(uintptr_t)to % QP_CACHE_LINE);
        for (; done < ahead; done += VECTOR_BYTES)
            vbyte_store(to + done, run_word(from, at + 8 * done * step, step));
        for (done = ahead; streams && done + VECTOR_BYTES <= nbytes; done += VECTOR_BYTES)
            vbyte_stream(to + done, run_word(from, at + 8 * done * step, step));
    }
    for (; done + VECTOR_BYTES <= nbytes; done += VECTOR_BYTES)
        vbyte_store(to + done, run_word(from, at + 8 * done * step, step));
    if (done < nbytes) {
        done = nbytes - VECTOR_BYTES;
        vbyte_store(to + done, run_word(from, at + 8 * done * step, step));
    }
}

/* Fills `count` elements of each plane of `to`. The step is that of `from`. */
QP_INLINE void copy_run(qp_planes from, int step, qp_planes to, int64_t count, int flags) {
    int phase = (int)(to.offset & 7), head = (int)qp_min(-phase & 7, count);
    QP_ASSUME(head >= 0 && head < 8);
    int64_t nbytes = (count - head) >> 3, middle = from.offset + head * step;
    int tail = (int)((count - head) & 7);
    bool shared_head = flags & SHARED_HEAD || (flags & SHARED_TAIL && head == count);
    for (int p = 0; p < to.type.bits; p++) {
        const uint8_t *source = plane_at(from, p);
        uint8_t *target = plane_at(to, p) + (to.offset >> 3);
        if (head)
            merge_byte(target++, run_byte(source, from.offset, step) >> phase,
                       (0xff00 >> head & 0xff) >> phase, shared_head);
        if (nbytes)
            copy_whole_bytes(source, middle, step, target, nbytes, flags & STREAMED);
        if (tail)
            merge_byte(target + nbytes, run_byte(source, middle + 8 * nbytes * step, step),
                       0xff00 >> tail, flags & SHARED_TAIL);
    }
}

/* A buffer as planes. It needs VECTOR_BYTES + 1 readable bytes after the last. */
QP_INLINE qp_planes planes_in(void *buffer, int64_t stride, qp_code_type type) {
    return (qp_planes){buffer, stride, 0, type};
}

/* Of the runs begin to end - 1, which ascend and are a byte or longer, only the outer ends can lie
 * in another task's bytes. */
QP_INLINE int ends_of_task(int64_t run, int64_t begin, int64_t end) {
    return (run == begin ? SHARED_HEAD : 0) | (run == end - 1 ? SHARED_TAIL : 0);
}

#endif
