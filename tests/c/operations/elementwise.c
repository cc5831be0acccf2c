#include "harness.h"

static int arity_of(qp_operation name) {
    return name < QP_ADD ? 1 : name < QP_CLAMP ? 2 : 3;
}

static wide power(wide base, wide exponent) {
    wide result = 1;
    for (; exponent; exponent /= 2, base = times(base, base))
        result = exponent % 2 ? times(result, base) : result;
    return result;
}

static int ones_in(wide magnitude) {
    return magnitude ? (int)(magnitude % 2) + ones_in(magnitude / 2) : 0;
}

static wide reference(qp_operation name, wide a, wide b, wide c) {
    switch (name) {
    case QP_CAST: return a;
    case QP_NEGATE: return -a;
    case QP_ABS: return a < 0 ? -a : a;
    case QP_SIGN: return (a > 0) - (a < 0);
    case QP_NOT: return -a - 1;
    case QP_POPCOUNT: return ones_in(a < 0 ? -a : a);
    case QP_ADD: return a + b;
    case QP_SUBTRACT: return a - b;
    case QP_MULTIPLY: return times(a, b);
    case QP_DIVIDE: return a / b;
    case QP_FLOOR_DIVIDE: return (a - (a % b + b) % b) / b;
    case QP_FMOD: return a % b;
    case QP_REMAINDER: return (a % b + b) % b;
    case QP_POWER: return power(a, b);
    case QP_MINIMUM: return a < b ? a : b;
    case QP_MAXIMUM: return a > b ? a : b;
    case QP_AND: return a & b;
    case QP_OR: return a | b;
    case QP_XOR: return a ^ b;
    case QP_SHIFT_LEFT: return times(a, power(2, b));
    case QP_SHIFT_RIGHT: return a >> (b < 127 ? b : 127);
    case QP_EQUAL: return a == b;
    case QP_NOT_EQUAL: return a != b;
    case QP_LESS: return a < b;
    case QP_LESS_EQUAL: return a <= b;
    case QP_GREATER: return a > b;
    case QP_GREATER_EQUAL: return a >= b;
    case QP_CLAMP: return reference(QP_MINIMUM, reference(QP_MAXIMUM, a, b, 0), c, 0);
    default: return a ? b : c;
    }
}

static qp_status domain_error(qp_operation name, wide b) {
    if (name >= QP_DIVIDE && name <= QP_REMAINDER && !b)
        return QP_ERROR_ZERO_DIVISION;
    bool counts = name == QP_POWER || name == QP_SHIFT_LEFT || name == QP_SHIFT_RIGHT;
    return counts && b < 0 ? QP_ERROR_ARGUMENT : QP_OK;
}

static void check_operands(qp_operation name, const plain *inputs, extent shape) {
    plain expected = zeros(shape);
    for (int64_t i = 0; i < expected.size && !expected.status; i++) {
        wide x[3] = {0};
        for (int k = 0; k < arity_of(name); k++)
            x[k] = inputs[k].at[broadcast_element(inputs[k].shape, shape, i)];
        if (!(expected.status = domain_error(name, x[1])))
            expected.at[i] = reference(name, x[0], x[1], x[2]);
    }
    qp_operand x[3] = {0};
    for (int k = 0; k < arity_of(name); k++)
        x[k] = inputs[k].tensor ? qp_of(inputs[k].tensor) : scalar_operand(inputs[k].at[0]);
    EXPECT(expected, arity_of(name) == 1 ? qp_unary(name, x[0], how, results, &error)
                     : arity_of(name) == 2
                         ? qp_binary(name, x[0], x[1], how, results, &error)
                         : qp_ternary(name, x[0], x[1], x[2], how, results, &error));
}

static plain random_operand(qp_operation name, int position, extent shape, bool is_scalar) {
    code_type type = random_type();
    plain values = random_values(is_scalar ? (extent){0} : shape, type);
    if (is_scalar && one_in(4))
        values.at[0] = values.at[0] * (1 << 30) + below(1 << 30);
    bool is_valid = position == 1 && !one_in(10), is_short = domain_error(name, -1) && one_in(2);
    for (int64_t i = 0; is_valid && i < values.size; i++) {
        if (domain_error(name, values.at[i]))
            values.at[i] = values.at[i] ? ~values.at[i] : type.is_signed ? -1 : 1;
        values.at[i] %= is_short ? 9 : (wide)1 << 100;
    }
    return is_scalar ? values : with_tensor(values, type);
}

void check_elementwise(int name) {
    extent shape = random_extent(0);
    int whole = (int)below(arity_of(name));
    plain inputs[3] = {0};
    for (int k = 0; k < arity_of(name); k++) {
        bool is_first_again = k && k != whole && inputs[0].tensor && one_in(20);
        inputs[k] = is_first_again ? inputs[0]
                                   : random_operand(name, k, k == whole ? shape : shrunk(shape),
                                                    k != whole && one_in(4));
    }
    check_operands(name, inputs, shape);
}

/* Trial n takes the nth choice of types: up to 6 bits each, or 2 for three operands. */
void check_every_pair(int name) {
    int arity = arity_of(name), choices = arity == 3 ? 4 : 12, choice = trial.number;
    code_type types[3] = {0};
    int64_t total = 1;
    for (int k = 0; k < arity; k++, choice /= choices) {
        types[k] = (code_type){choice % choices / 2 + 1, choice % 2};
        total <<= types[k].bits;
    }
    if (choice)
        return;
    for (int round = 0; round < 4; round++) {
        plain inputs[3] = {0};
        for (int k = 0; k < arity; k++)
            inputs[k] = zeros((extent){1, {total}});
        extent shape = {1, {0}};
        for (int64_t i = 0; i < total; i++) {
            for (int64_t k = 0, rest = i; k < arity; rest >>= types[k++].bits)
                inputs[k].at[shape.dims[0]] = least_of(types[k]) + rest % (1 << types[k].bits);
            shape.dims[0] += arity == 1 || !domain_error(name, inputs[1].at[shape.dims[0]]);
        }
        for (int k = 0; k < arity; k++) {
            inputs[k].shape = shape;
            inputs[k].size = shape.dims[0];
            inputs[k] = with_tensor(inputs[k], types[k]);
        }
        check_operands(name, inputs, shape);
        end_trial();
    }
}

void check_fit(int variant) {
    (void)variant;
    plain input = random_input(random_extent(0)), expected = input;
    expected.type = (code_type){1, false};
    for (int64_t i = 0; i < input.size; i++)
        expected.type.is_signed |= input.at[i] < 0;
    for (int64_t i = 0; i < input.size; i++)
        while (!narrow_to(&input.at[i], expected.type, QP_CHECK))
            expected.type.bits++;
    EXPECT_ALL(&expected, 1, qp_fit(input.tensor, results, &error));
}
