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
/* The same in the kernel that keeps them in registers. It gives every input a sign plane. */
enum { NARROW_INPUT_BITS = 8, NARROW_PLANES = NARROW_INPUT_BITS + 1 };

typedef struct {
    qp_map_job job;
    qp_code_type computed;
    bool narrows;
    uint32_t *overflowed;
} map_arguments;

QP_INLINE bool needs_own_planes(qp_operation operation) {
    return (operation >= QP_DIVIDE && operation <= QP_POWER) || operation == QP_SHIFT_RIGHT;
}

QP_INLINE word input_plane(const qp_input *input, int p, int64_t first) {
    if (!input->planes.base)
        return word_of(input->constant >> qp_min(p, 127) & 1);
    return input->repeats ? word_of(load_bits(input->planes, p, 0) >> 31)
                          : __builtin_bswap32(load_bits(input->planes, p, first));
}

/* An input that lines up with the output is read where it is. */
QP_INLINE number read_input(const qp_input *input, int64_t first, word *buffer) {
    qp_planes planes = input->planes;
    if (planes.base && !input->repeats && ((planes.offset + first) & 31) == 0 &&
        (uintptr_t)planes.base % 4 == 0)
        return (number){(uint8_t *)word_address(planes, 0, first), planes.stride, planes.type.bits,
                        planes.type.is_signed};
    for (int p = 0; p < planes.type.bits; p++)
        buffer[p] = input_plane(input, p, first);
    return number_in(buffer, planes.type.bits, planes.type.is_signed);
}

/* With a constant operation, the compiler drops the circuits that a kernel lacks, and their stack.
 */
QP_INLINE void run_if(bool present, qp_operation operation, const number *inputs, bool clamps,
                      number result) {
    if (present)
        run_circuit(operation, inputs[0], inputs[1], inputs[2], clamps, result);
}

QP_INLINE void map_word(const map_arguments *a, int64_t thread, bool is_light, word *planes,
                        int room, word *results) {
    const qp_map_job *job = &a->job;
    owned_word own = word_number(job->out, job->count, thread);
    number result = number_in(results, a->computed.bits, a->computed.is_signed),
           inputs[QP_MAX_OPERANDS];
    QP_UNROLL
    for (int i = 0; i < QP_MAX_OPERANDS; i++)
        inputs[i] = read_input(&job->inputs[i], own.first, planes + i * room);
    switch (job->operation) {
#define ANY_WIDTH_CASE(operation)                                                                  \
    case operation:                                                                                \
        run_if(!is_light || !needs_own_planes(operation), operation, inputs, job->clamps, result); \
        break;
        QP_FOR_EACH_CIRCUIT(ANY_WIDTH_CASE)
    case QP_OPERATION_END: break;
    }
    word misfits = a->narrows ? narrow(result, job->out.type, job->overflow == QP_SATURATE) : 0;
    if (a->overflowed && (misfits & __builtin_bswap32(own.mask)))
        note_bits(a->overflowed, 1);
    for (int p = 0; job->out.base && p < job->out.type.bits; p++)
        store_bits(job->out, p, own, __builtin_bswap32(get(result, p)));
}

/* The planes that the narrow kernel computes, or 0 if it lacks the circuit. */
QP_INLINE int narrow_result_bits(qp_operation operation) {
    if (needs_own_planes(operation) || operation == QP_SHIFT_LEFT || operation == QP_POPCOUNT)
        return 0;
    return operation == QP_MULTIPLY ? 2 * NARROW_INPUT_BITS : NARROW_PLANES + 1;
}

QP_INLINE number narrow_input(const qp_input *input, int64_t first, word *planes) {
    qp_code_type type = input->planes.type;
    QP_UNROLL
    for (int p = 0; p < NARROW_INPUT_BITS; p++)
        planes[p] = p < type.bits ? input_plane(input, p, first) : 0;
    planes[NARROW_INPUT_BITS] = 0;
    QP_UNROLL
    for (int p = 1; p < NARROW_PLANES; p++)
        planes[p] = p >= type.bits && type.is_signed ? planes[p - 1] : planes[p];
    return number_in(planes, NARROW_PLANES, true);
}

QP_INLINE void narrow_circuit(qp_operation operation, const number *inputs, word *results) {
    int bits = narrow_result_bits(operation);
    run_if(bits, operation, inputs, false, number_in(results, bits, true));
}

QP_INLINE void narrow_map_thread(const map_arguments *a, int64_t thread) {
    const qp_map_job *job = &a->job;
    owned_word own = word_number(job->out, job->count, thread);
    word planes[QP_MAX_OPERANDS][NARROW_PLANES], results[2 * NARROW_INPUT_BITS] = {0};
    number inputs[QP_MAX_OPERANDS];
    QP_UNROLL
    for (int i = 0; i < QP_MAX_OPERANDS; i++)
        inputs[i] = narrow_input(&job->inputs[i], own.first, planes[i]);
    switch (job->operation) {
#define NARROW_CASE(operation)                                                                     \
    case operation: narrow_circuit(operation, inputs, results); break;
        QP_FOR_EACH_CIRCUIT(NARROW_CASE)
    case QP_OPERATION_END: break;
    }
    QP_UNROLL
    for (int p = 0; p < 2 * NARROW_INPUT_BITS; p++)
        if (p < job->out.type.bits)
            store_bits(job->out, p, own, __builtin_bswap32(results[p]));
}

QP_INLINE void light_map_thread(const map_arguments *a, int64_t thread) {
    word inputs[QP_MAX_OPERANDS * LIGHT_INPUT_BITS], results[LIGHT_RESULT_BITS];
    map_word(a, thread, true, inputs, LIGHT_INPUT_BITS, results);
}

QP_INLINE void any_map_thread(const map_arguments *a, int64_t thread) {
    enum { ROOM = 130 };
    word inputs[QP_MAX_OPERANDS * ROOM], results[QP_MAX_PLANES];
    map_word(a, thread, false, inputs, ROOM, results);
}

#endif
