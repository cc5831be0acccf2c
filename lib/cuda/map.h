/* A thread runs a circuit on one word of the output. It works on the bytes as they lie in memory.
 */
#ifndef QP_CUDA_MAP_H
#define QP_CUDA_MAP_H

#include "cuda/words.h"

typedef uint32_t word;

QP_INLINE word word_load(const uint8_t *from) {
    // NOLINTNEXTLINE(clang-analyzer-core.*): every operand of a circuit has a plane
    return *(const word *)from;
}

QP_INLINE void word_store(uint8_t *to, word value) {
    *(word *)to = value;
}

QP_INLINE bool word_any(word value) {
    return value != 0;
}

#include "kernels/circuits.h"

/* The planes of each input, and of the result, in the kernel for common jobs. Every thread that the
 * GPU can hold gets its own stack, so that of the other kernel is costly. */
enum { LIGHT_INPUT_BITS = 16, LIGHT_RESULT_BITS = 34 };

typedef struct {
    qp_map_job job;
    qp_code_type computed;
    bool narrows;
    uint32_t *overflowed;
} map_arguments;

QP_INLINE bool needs_own_planes(qp_operation operation) {
    return (operation >= QP_DIVIDE && operation <= QP_POWER) || operation == QP_SHIFT_RIGHT;
}

/* An input that lines up with the output is read where it is. */
QP_INLINE number read_input(const qp_input *input, int64_t first, word *buffer) {
    qp_planes planes = input->planes;
    bool is_constant = !planes.base || input->repeats;
    if (!is_constant && ((planes.offset + first) & 31) == 0 && (uintptr_t)planes.base % 4 == 0)
        return (number){(uint8_t *)word_address(planes, 0, first), planes.stride, planes.type.bits,
                        planes.type.is_signed};
    for (int p = 0; p < planes.type.bits; p++)
        buffer[p] = !is_constant  ? __builtin_bswap32(load_bits(planes, p, first))
                    : planes.base ? word_of(load_bits(planes, p, 0) >> 31)
                                  : word_of(input->constant >> qp_min(p, 127) & 1);
    return number_in(buffer, planes.type.bits, planes.type.is_signed);
}

QP_INLINE void map_word(const map_arguments *a, int64_t thread, word *inputs, int room,
                        word *results) {
    const qp_map_job *job = &a->job;
    owned_word own = word_number(job->out, job->count, thread);
    number result = number_in(results, a->computed.bits, a->computed.is_signed);
    run_circuit(job->operation, read_input(&job->inputs[0], own.first, inputs),
                read_input(&job->inputs[1], own.first, inputs + room),
                read_input(&job->inputs[2], own.first, inputs + 2 * room), job->clamps, result);
    word misfits = a->narrows ? narrow(result, job->out.type, job->overflow == QP_SATURATE) : 0;
    if (a->overflowed && (misfits & __builtin_bswap32(own.mask)))
        atomic_or(a->overflowed, 1);
    for (int p = 0; job->out.base && p < job->out.type.bits; p++)
        store_bits(job->out, p, own, __builtin_bswap32(get(result, p)));
}

QP_INLINE void light_map_thread(const map_arguments *a, int64_t thread) {
    word inputs[QP_MAX_OPERANDS * LIGHT_INPUT_BITS], results[LIGHT_RESULT_BITS];
    if (!needs_own_planes(a->job.operation))
        map_word(a, thread, inputs, LIGHT_INPUT_BITS, results);
}

QP_INLINE void any_map_thread(const map_arguments *a, int64_t thread) {
    enum { ROOM = 130 };
    word inputs[QP_MAX_OPERANDS * ROOM], results[QP_MAX_PLANES];
    map_word(a, thread, inputs, ROOM, results);
}

#endif
