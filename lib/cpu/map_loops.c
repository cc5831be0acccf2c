/* Each circuit is compiled once for any widths, and once for each width of up to eight planes. */
#include "cpu/map.h"

enum { MOST_NARROW_BITS = 8 };

QP_INLINE void run_any_width(qp_operation operation, const map_tile *given, int words) {
    map_tile t = *given;
    for (int w = 0; w < words; w++)
        run_circuit(operation, input_word(&t, 0, w), input_word(&t, 1, w), input_word(&t, 2, w),
                    t.clamps, word_at(t.result, w));
}

/* The planes that a narrow loop computes, or 0 if the circuit has none. */
QP_INLINE int narrow_result_bits(qp_operation operation, int bits, bool has_signs) {
    switch (operation) {
    case QP_POWER:
    case QP_SHIFT_LEFT:
    case QP_SHIFT_RIGHT: return 0;
    case QP_NEGATE:
    case QP_NOT: return bits + 1;
    case QP_ADD:
    case QP_SUBTRACT: return bits + 1 + has_signs;
    case QP_MULTIPLY: return 2 * bits;
    default: return operation >= QP_EQUAL && operation <= QP_GREATER_EQUAL ? 1 : bits + has_signs;
    }
}

/* A mask is one plane, whatever it chooses between. */
QP_INLINE int narrow_input_bits(qp_operation operation, int input, int bits) {
    return operation == QP_WHERE && input == 0 ? 1 : bits;
}

QP_INLINE number narrow_input(qp_operation operation, const map_tile *t, int input, int w,
                              bool has_signs, int bits) {
    number n = input_word(t, input, w);
    n.bits = narrow_input_bits(operation, input, bits);
    n.is_signed &= has_signs;
    return n;
}

QP_INLINE void run_narrow(qp_operation operation, const map_tile *given, int words, bool has_signs,
                          int bits) {
    map_tile t = *given;
    int computed = narrow_result_bits(operation, bits, has_signs);
    for (int w = 0; computed && w < words; w++) {
        word planes[2 * MOST_NARROW_BITS];
        run_circuit(operation, narrow_input(operation, &t, 0, w, has_signs, bits),
                    narrow_input(operation, &t, 1, w, has_signs, bits),
                    narrow_input(operation, &t, 2, w, has_signs, bits), false,
                    number_in(planes, computed, t.result.is_signed));
#pragma GCC unroll 16
        for (int p = 0; p < computed; p++)
            if (p == 0 || p < t.result.bits)
                set(word_at(t.result, w), p, planes[p]);
    }
}

#define DEFINE_LOOPS(operation)                                                                    \
    static void any_##operation(const map_tile *t, int words) {                                    \
        run_any_width(operation, t, words);                                                        \
    }                                                                                              \
    static void unsigned_##operation(const map_tile *t, int words) {                               \
        WITH_CONSTANT_BITS(t->inputs[(operation) == QP_WHERE].bits, run_narrow, operation, t,      \
                           words, false)                                                           \
    }                                                                                              \
    static void signed_##operation(const map_tile *t, int words) {                                 \
        WITH_CONSTANT_BITS(t->inputs[(operation) == QP_WHERE].bits, run_narrow, operation, t,      \
                           words, true)                                                            \
    }
QP_FOR_EACH_CIRCUIT(DEFINE_LOOPS)

#define LIST_LOOPS(operation)                                                                      \
    [operation] = {any_##operation, {unsigned_##operation, signed_##operation}},
static const struct {
    map_loop *any_width, *narrow[2];
} loops[QP_OPERATION_END] = {QP_FOR_EACH_CIRCUIT(LIST_LOOPS)};

map_loop *cpu_any_width_loop(qp_operation operation) {
    return loops[operation].any_width;
}

map_loop *cpu_narrow_loop(const qp_map_job *job, int result_bits, int bits[QP_MAX_OPERANDS]) {
    int widest = 0;
    bool has_signs = false;
    for (int i = 0; i < QP_MAX_OPERANDS; i++) {
        widest = (int)qp_max(widest, job->inputs[i].planes.type.bits);
        has_signs |= job->inputs[i].planes.type.is_signed;
    }
    bool fits = widest <= MOST_NARROW_BITS &&
                result_bits <= narrow_result_bits(job->operation, widest, has_signs);
    for (int i = 0; i < QP_MAX_OPERANDS; i++) {
        int own = job->inputs[i].planes.type.bits;
        bits[i] = own ? narrow_input_bits(job->operation, i, widest) : 0;
        /* A product grows with the planes of each factor. */
        fits &= own <= bits[i] && (job->operation != QP_MULTIPLY || 3 * own >= bits[i]);
    }
    return fits ? loops[job->operation].narrow[has_signs] : NULL;
}
