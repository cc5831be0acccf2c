/* Integer arithmetic as logic on planes. Each bit of a word belongs to another element.
 *
 * The includer defines `word`, which takes C's bitwise operators, and word_load, word_store and
 * word_any. A circuit fills all the planes of its result, so one that is too narrow wraps. The
 * result overlaps no operand, unless the circuit says that it may. */
#ifndef QP_KERNELS_CIRCUITS_H
#define QP_KERNELS_CIRCUITS_H

#include "core/jobs.h"

/* One word of each plane. */
typedef struct {
    uint8_t *base;
    int64_t stride;
    int bits;
    bool is_signed;
} number;

#define NO_BITS ((word){0})
#define ALL_BITS (~NO_BITS)

QP_INLINE word word_of(bool bit) {
    return NO_BITS - (unsigned)bit;
}

QP_INLINE word choose(word mask, word yes, word no) {
    return no ^ ((yes ^ no) & mask);
}

QP_INLINE word majority(word a, word b, word c) {
    return choose(a ^ b, c, b);
}

QP_INLINE number number_in(word *planes, int bits, bool is_signed) {
    return (number){(uint8_t *)planes, sizeof(word), bits, is_signed};
}

QP_INLINE word get(number n, int p) {
    return word_load(n.base + p * n.stride);
}

QP_INLINE void set(number n, int p, word value) {
    word_store(n.base + p * n.stride, value);
}

QP_INLINE word sign_of(number n) {
    return n.is_signed ? get(n, n.bits - 1) : NO_BITS;
}

/* Any plane: past the last, a number goes on with its sign. */
QP_INLINE word extended(number n, word sign, int p) {
    return p < n.bits ? get(n, p) : sign;
}

QP_INLINE void fill_from(number r, int first, word value) {
    for (int p = first; p < r.bits; p++)
        set(r, p, value);
}

QP_INLINE word is_nonzero(number a) {
    word any = NO_BITS;
    for (int p = 0; p < a.bits; p++)
        any |= get(a, p);
    return any;
}

/* (a ^ flip) + carry, which is a, -a or ~a. The result may be `a`. */
QP_INLINE void flip_and_increment(number a, word flip, word carry, number r) {
    word sign = sign_of(a);
    for (int p = 0; p < r.bits; p++) {
        word x = extended(a, sign, p) ^ flip;
        set(r, p, x ^ carry);
        carry &= x;
    }
}

QP_INLINE void assign(number a, number r) {
    flip_and_increment(a, NO_BITS, NO_BITS, r);
}

QP_INLINE number magnitude_in(word *planes, number a) {
    number r = number_in(planes, a.bits, false);
    flip_and_increment(a, sign_of(a), sign_of(a), r);
    return r;
}

/* a + b, or a - b where `flip` is set, in the lanes of `mask`. The result may be an operand. */
QP_INLINE void add_where(number a, number b, word flip, word mask, number r) {
    word a_sign = sign_of(a), b_sign = sign_of(b), carry = flip;
    for (int p = 0; p < r.bits; p++) {
        word x = extended(a, a_sign, p), y = (extended(b, b_sign, p) & mask) ^ flip;
        set(r, p, x ^ y ^ carry);
        carry = majority(x, y, carry);
    }
}

QP_INLINE word is_less(number a, number b) {
    word a_sign = sign_of(a), b_sign = sign_of(b), borrow = NO_BITS;
    for (int p = 0; p < qp_max(a.bits, b.bits); p++) {
        word y = extended(b, b_sign, p);
        borrow = choose(extended(a, a_sign, p) ^ y, y, borrow);
    }
    return choose(a_sign ^ b_sign, a_sign, borrow);
}

QP_INLINE word differs(number a, number b) {
    word a_sign = sign_of(a), b_sign = sign_of(b), any = a_sign ^ b_sign;
    for (int p = 0; p < qp_max(a.bits, b.bits); p++)
        any |= extended(a, a_sign, p) ^ extended(b, b_sign, p);
    return any;
}

/* The result may be an operand. */
QP_INLINE void select_number(word mask, number yes, number no, number r) {
    word yes_sign = sign_of(yes), no_sign = sign_of(no);
    for (int p = 0; p < r.bits; p++)
        set(r, p, choose(mask, extended(yes, yes_sign, p), extended(no, no_sign, p)));
}

QP_INLINE void clamp(number a, number low, number high, number r) {
    word below = is_less(a, low), above = choose(below, is_less(high, low), is_less(high, a));
    select_number(below, low, a, r);
    select_number(above, high, r, r);
}

QP_INLINE void bitwise(qp_operation operation, number a, number b, number r) {
    word a_sign = sign_of(a), b_sign = sign_of(b);
    for (int p = 0; p < r.bits; p++) {
        word x = extended(a, a_sign, p), y = extended(b, b_sign, p);
        set(r, p, operation == QP_AND ? x & y : operation == QP_OR ? x | y : x ^ y);
    }
}

QP_INLINE void set_truth(word truth, number r) {
    set(r, 0, truth);
    fill_from(r, 1, NO_BITS);
}

/* Returns the lanes that do not fit the type, which has no more planes than `r`. */
QP_INLINE word narrow(number r, qp_code_type type, bool saturates) {
    int precision = type.bits - type.is_signed;
    word sign = sign_of(r), misfits = type.is_signed ? NO_BITS : sign;
    for (int p = precision; p < r.bits; p++)
        misfits |= get(r, p) ^ sign;
    for (int p = 0; saturates && p < type.bits; p++)
        set(r, p, p < precision ? choose(misfits, ~sign, get(r, p)) : sign);
    return misfits;
}

/* Adds one shifted copy of `a` for each plane of `b`. A sign plane has a negative weight. */
QP_INLINE void multiply(number a, number b, number r) {
    word a_sign = sign_of(a), sign = NO_BITS;
    QP_UNROLL_ON_GPU
    for (int j = 0; j < qp_min(b.bits, r.bits); j++) {
        bool subtracts = b.is_signed && j == b.bits - 1;
        word taken = get(b, j), flip = word_of(subtracts), carry = flip;
        QP_UNROLL_ON_GPU
        for (int p = 0; p < qp_min(a.bits, r.bits - j); p++) {
            word x = j ? get(r, j + p) : NO_BITS, y = (get(a, p) & taken) ^ flip;
            set(r, j + p, x ^ y ^ carry);
            carry = majority(x, y, carry);
        }
        word top = sign ^ (a_sign & taken) ^ flip ^ carry;
        if (j + a.bits < r.bits)
            set(r, j + a.bits, top);
        sign = a.is_signed || subtracts ? top : NO_BITS;
    }
    fill_from(r, a.bits + b.bits, sign);
}

/* The product in up to `limit` planes: wrapped, or clamped to a signed type. */
QP_INLINE number product_in(word *planes, number a, number b, int limit, bool clamps) {
    int bits = a.bits + b.bits;
    number r =
        number_in(planes, clamps ? bits : (int)qp_min(bits, limit), a.is_signed | b.is_signed);
    multiply(a, b, r);
    if (!clamps || bits < limit)
        return r;
    narrow(r, (qp_code_type){limit, true}, true);
    return number_in(planes, limit, true);
}

/* Squares for each plane of the exponent, from the top, and multiplies by `a` where it is set. */
QP_INLINE void power(number a, number exponent, bool clamps, number r) {
    word planes[2][QP_MAX_PLANES], factor_planes[QP_MAX_PLANES], unit = ALL_BITS;
    number one = number_in(&unit, 1, false), so_far = one;
    number factor = number_in(factor_planes, (int)qp_max(a.bits, 1 + a.is_signed), a.is_signed);
    int limit = clamps ? QP_CLAMPED_BITS : r.bits, spare = 0;
    for (int j = exponent.bits - 1; j >= 0; j--) {
        bool has_begun = so_far.base != one.base;
        if (has_begun)
            so_far = product_in(planes[spare ^= 1], so_far, so_far, limit, clamps);
        if (!word_any(get(exponent, j)))
            continue;
        select_number(get(exponent, j), a, one, factor);
        so_far = has_begun ? product_in(planes[spare ^= 1], so_far, factor, limit, clamps) : factor;
        /* A scalar can be too wide to square. */
        if (so_far.bits > QP_CLAMPED_BITS)
            so_far = product_in(planes[spare ^= 1], so_far, one, limit, clamps);
    }
    assign(so_far, r);
}

/* Long division of the magnitudes, and then the signs. */
QP_INLINE void divide(qp_operation operation, number a, number b, number r) {
    word rest_planes[QP_MAX_PLANES], divisor_planes[QP_MAX_PLANES], quotient_planes[QP_MAX_PLANES];
    number rest = magnitude_in(rest_planes, a), divisor = magnitude_in(divisor_planes, b);
    number quotient = number_in(quotient_planes, a.bits, false);
    for (int shift = a.bits - 1; shift >= 0; shift--) {
        number top = number_in(rest_planes + shift, (int)qp_min(a.bits - shift, b.bits + 1), false);
        word goes = ~is_less(top, divisor);
        add_where(top, divisor, ALL_BITS, goes, top);
        set(quotient, shift, goes);
    }
    rest.bits = (int)qp_min(a.bits, b.bits);
    word opposite = sign_of(a) ^ sign_of(b);
    word rounds_down = operation == QP_FLOOR_DIVIDE || operation == QP_REMAINDER
                           ? opposite & is_nonzero(rest)
                           : NO_BITS;
    if (operation == QP_DIVIDE || operation == QP_FLOOR_DIVIDE) {
        flip_and_increment(quotient, opposite, opposite & ~rounds_down, r);
        return;
    }
    flip_and_increment(rest, sign_of(a), sign_of(a), r);
    if (word_any(rounds_down))
        add_where(r, b, NO_BITS, rounds_down, r);
}

/* How far plane j of a shift count moves a number. Past its end, all distances are alike. */
QP_INLINE int shift_distance(int j) {
    return j < 8 ? 1 << j : QP_MAX_PLANES;
}

QP_INLINE void shift_left(number a, number count, number r) {
    assign(a, r);
    for (int j = 0; j < count.bits; j++) {
        word moves = get(count, j);
        int distance = shift_distance(j);
        for (int p = word_any(moves) ? r.bits - 1 : -1; p >= 0; p--)
            set(r, p, choose(moves, p >= distance ? get(r, p - distance) : NO_BITS, get(r, p)));
    }
}

QP_INLINE void shift_right(number a, number count, number r) {
    word planes[QP_MAX_PLANES], sign = sign_of(a);
    number moved = number_in(planes, a.bits, a.is_signed);
    for (int j = 0; j < count.bits; j++) {
        word moves = get(count, j);
        if (!word_any(moves))
            continue;
        for (int p = 0; p < a.bits; p++)
            set(moved, p, choose(moves, extended(a, sign, p + shift_distance(j)), get(a, p)));
        a = moved;
    }
    assign(a, r);
}

QP_INLINE void count_ones(number a, number r) {
    fill_from(r, 0, NO_BITS);
    word sign = sign_of(a), seen = NO_BITS;
    for (int j = 0; j < a.bits; j++) {
        /* Negating inverts the bits above the lowest one. */
        word carry = get(a, j) ^ (seen & sign);
        seen |= get(a, j);
        for (int p = 0; p < r.bits && (j + 1) >> p; p++) {
            word x = get(r, p);
            set(r, p, x ^ carry);
            carry &= x;
        }
    }
}

QP_INLINE void run_circuit(qp_operation operation, number a, number b, number c, bool clamps,
                           number r) {
    switch (operation) {
    case QP_CAST: assign(a, r); break;
    case QP_NEGATE: flip_and_increment(a, ALL_BITS, ALL_BITS, r); break;
    case QP_ABS: flip_and_increment(a, sign_of(a), sign_of(a), r); break;
    case QP_NOT: flip_and_increment(a, ALL_BITS, NO_BITS, r); break;
    case QP_SIGN:
        set(r, 0, is_nonzero(a));
        fill_from(r, 1, sign_of(a));
        break;
    case QP_POPCOUNT: count_ones(a, r); break;
    case QP_ADD: add_where(a, b, NO_BITS, ALL_BITS, r); break;
    case QP_SUBTRACT: add_where(a, b, ALL_BITS, ALL_BITS, r); break;
    case QP_MULTIPLY: multiply(a, b, r); break;
    case QP_DIVIDE:
    case QP_FLOOR_DIVIDE:
    case QP_FMOD:
    case QP_REMAINDER: divide(operation, a, b, r); break;
    case QP_POWER: power(a, b, clamps, r); break;
    case QP_MINIMUM: select_number(is_less(a, b), a, b, r); break;
    case QP_MAXIMUM: select_number(is_less(a, b), b, a, r); break;
    case QP_AND:
    case QP_OR:
    case QP_XOR: bitwise(operation, a, b, r); break;
    case QP_SHIFT_LEFT: shift_left(a, b, r); break;
    case QP_SHIFT_RIGHT: shift_right(a, b, r); break;
    case QP_EQUAL: set_truth(~differs(a, b), r); break;
    case QP_NOT_EQUAL: set_truth(differs(a, b), r); break;
    case QP_LESS: set_truth(is_less(a, b), r); break;
    case QP_LESS_EQUAL: set_truth(~is_less(b, a), r); break;
    case QP_GREATER: set_truth(is_less(b, a), r); break;
    case QP_GREATER_EQUAL: set_truth(~is_less(a, b), r); break;
    case QP_CLAMP: clamp(a, b, c, r); break;
    case QP_WHERE: select_number(is_nonzero(a), b, c, r); break;
    case QP_OPERATION_END: break;
    }
}

/* Lets a back end compile one loop for each circuit. */
// clang-format off
#define QP_FOR_EACH_CIRCUIT(X) \
    X(QP_CAST) X(QP_NEGATE) X(QP_ABS) X(QP_SIGN) X(QP_NOT) X(QP_POPCOUNT) \
    X(QP_ADD) X(QP_SUBTRACT) X(QP_MULTIPLY) X(QP_DIVIDE) X(QP_FLOOR_DIVIDE) X(QP_FMOD) \
    X(QP_REMAINDER) X(QP_POWER) X(QP_MINIMUM) X(QP_MAXIMUM) X(QP_AND) X(QP_OR) X(QP_XOR) \
    X(QP_SHIFT_LEFT) X(QP_SHIFT_RIGHT) X(QP_EQUAL) X(QP_NOT_EQUAL) X(QP_LESS) X(QP_LESS_EQUAL) \
    X(QP_GREATER) X(QP_GREATER_EQUAL) X(QP_CLAMP) X(QP_WHERE)
// clang-format on

#endif
