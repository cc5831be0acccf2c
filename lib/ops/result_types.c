/* What each operation on elements can give. */
#include "ops/map.h"

int qp_arity(qp_operation operation) {
    if ((unsigned)operation >= QP_OPERATION_END)
        return 0;
    return operation < QP_ADD ? 1 : operation < QP_CLAMP ? 2 : 3;
}

static qp_wide greatest_magnitude(qp_bounds a) {
    return qp_wide_max(-a.low, a.high);
}

static qp_bounds least_of(qp_bounds a, qp_bounds b) {
    return (qp_bounds){qp_wide_min(a.low, b.low), qp_wide_min(a.high, b.high)};
}

static qp_bounds greatest_of(qp_bounds a, qp_bounds b) {
    return (qp_bounds){qp_wide_max(a.low, b.low), qp_wide_max(a.high, b.high)};
}

static qp_wide quotient(qp_wide a, qp_wide b, bool floors) {
    return a / b - (floors && a % b && (a < 0) != (b < 0));
}

static qp_bounds quotient_bounds(qp_bounds a, qp_bounds b, bool floors) {
    qp_bounds bounds = {0, 0};
    const qp_wide divisors[] = {b.low, b.high, -1, 1};
    for (size_t i = 0; i < QP_COUNT(divisors); i++) {
        if (!divisors[i] || divisors[i] < b.low || divisors[i] > b.high)
            continue;
        qp_wide x = quotient(a.low, divisors[i], floors), y = quotient(a.high, divisors[i], floors);
        bounds = qp_bounds_union(bounds, (qp_bounds){qp_wide_min(x, y), qp_wide_max(x, y)});
    }
    return bounds;
}

static qp_bounds fmod_bounds(qp_bounds a, qp_bounds b) {
    qp_wide most = qp_wide_max(greatest_magnitude(b) - 1, 0);
    return (qp_bounds){qp_wide_max(qp_wide_min(a.low, 0), -most),
                       qp_wide_min(qp_wide_max(a.high, 0), most)};
}

static qp_bounds remainder_bounds(qp_bounds a, qp_bounds b) {
    if (a.low >= 0 && b.low >= 0)
        return fmod_bounds(a, b);
    return (qp_bounds){qp_wide_min(b.low + 1, 0), qp_wide_max(b.high - 1, 0)};
}

static qp_bounds bitwise_bounds(qp_operation operation, qp_bounds a, qp_bounds b) {
    if (operation == QP_AND && (a.low >= 0 || b.low >= 0))
        return (qp_bounds){0,
                           qp_wide_min(a.low >= 0 ? a.high : b.high, b.low >= 0 ? b.high : a.high)};
    return qp_type_bounds(qp_bounds_type(qp_bounds_union(a, b)));
}

static qp_bounds shifted_right(qp_bounds a, qp_bounds count) {
    int least = (int)qp_wide_min(qp_wide_max(count.low, 0), 127);
    return (qp_bounds){qp_wide_min(a.low >> least, 0), qp_wide_max(a.high >> least, 0)};
}

qp_bounds qp_result_bounds(qp_operation operation, const qp_bounds *operands) {
    qp_bounds a = operands[0], b = operands[1], c = operands[2];
    switch (operation) {
    case QP_CAST: return a;
    case QP_NEGATE: return (qp_bounds){-a.high, -a.low};
    case QP_ABS: return (qp_bounds){0, greatest_magnitude(a)};
    case QP_SIGN: return (qp_bounds){-(a.low < 0), a.high > 0};
    case QP_NOT: return (qp_bounds){~a.high, ~a.low};
    case QP_POPCOUNT: return (qp_bounds){0, qp_bit_length(greatest_magnitude(a) + 1) - 1};
    case QP_ADD: return (qp_bounds){a.low + b.low, a.high + b.high};
    case QP_SUBTRACT: return (qp_bounds){a.low - b.high, a.high - b.low};
    case QP_MULTIPLY: return qp_bounds_product(a, b);
    case QP_DIVIDE:
    case QP_FLOOR_DIVIDE: return quotient_bounds(a, b, operation == QP_FLOOR_DIVIDE);
    case QP_FMOD: return fmod_bounds(a, b);
    case QP_REMAINDER: return remainder_bounds(a, b);
    case QP_POWER: return qp_bounds_power(a, b);
    case QP_MINIMUM: return least_of(a, b);
    case QP_MAXIMUM: return greatest_of(a, b);
    case QP_AND:
    case QP_OR:
    case QP_XOR: return bitwise_bounds(operation, a, b);
    case QP_SHIFT_LEFT:
        return qp_bounds_product(a, (qp_bounds){(qp_wide)1 << b.low, (qp_wide)1 << b.high});
    case QP_SHIFT_RIGHT: return shifted_right(a, b);
    case QP_CLAMP: return least_of(greatest_of(a, b), c);
    case QP_WHERE: return qp_bounds_union(b, c);
    default: return (qp_bounds){0, 1};
    }
}

static bool keeps_bool(qp_operation operation) {
    return operation == QP_CAST || operation == QP_ABS || operation >= QP_CLAMP ||
           (operation >= QP_MINIMUM && operation <= QP_XOR);
}

qp_dtype qp_result_dtype(qp_operation operation, const qp_operand *operands) {
    if (operation >= QP_EQUAL && operation <= QP_GREATER_EQUAL)
        return QP_BOOL;
    qp_dtype dtype = QP_NO_DTYPE;
    bool is_bool = keeps_bool(operation);
    for (int i = operation == QP_WHERE; i < qp_arity(operation); i++) {
        qp_dtype own = operands[i].tensor    ? qp_tensor_code_dtype(operands[i].tensor)
                       : operands[i].is_bool ? QP_BOOL
                                             : QP_NO_DTYPE;
        is_bool &= own == QP_BOOL;
        if (own != QP_BOOL)
            dtype = qp_wider_dtype(dtype, own);
    }
    return is_bool ? QP_BOOL : dtype;
}
