#include "core/dtype.h"

#include <math.h>

typedef enum { NO_KIND, UNSIGNED, SIGNED, FLOAT } number_kind;

/* How a float of 8 or 16 bits spends its special codes. */
typedef enum { IEEE, NAN_ALL_ONES, NAN_MINUS_ZERO, EXPONENT_ONLY } specials;

typedef struct {
    const char *name;
    size_t size;
    number_kind kind;
    int mantissa_bits, exponent_bias;
    specials specials;
} description;

static const description descriptions[QP_DTYPE_END] = {
    [QP_BOOL] = {.name = "bool", 1, UNSIGNED},
    [QP_UINT8] = {.name = "uint8", 1, UNSIGNED},
    [QP_UINT16] = {.name = "uint16", 2, UNSIGNED},
    [QP_UINT32] = {.name = "uint32", 4, UNSIGNED},
    [QP_UINT64] = {.name = "uint64", 8, UNSIGNED},
    [QP_INT8] = {.name = "int8", 1, SIGNED},
    [QP_INT16] = {.name = "int16", 2, SIGNED},
    [QP_INT32] = {.name = "int32", 4, SIGNED},
    [QP_INT64] = {.name = "int64", 8, SIGNED},
    [QP_FLOAT16] = {.name = "float16", 2, FLOAT, 10, 15, IEEE},
    [QP_BFLOAT16] = {.name = "bfloat16", 2, FLOAT, 7, 127, IEEE},
    [QP_FLOAT32] = {.name = "float32", 4, FLOAT},
    [QP_FLOAT64] = {.name = "float64", 8, FLOAT},
    [QP_FLOAT8_E4M3FN] = {.name = "float8_e4m3fn", 1, FLOAT, 3, 7, NAN_ALL_ONES},
    [QP_FLOAT8_E4M3FNUZ] = {.name = "float8_e4m3fnuz", 1, FLOAT, 3, 8, NAN_MINUS_ZERO},
    [QP_FLOAT8_E5M2] = {.name = "float8_e5m2", 1, FLOAT, 2, 15, IEEE},
    [QP_FLOAT8_E5M2FNUZ] = {.name = "float8_e5m2fnuz", 1, FLOAT, 2, 16, NAN_MINUS_ZERO},
    [QP_FLOAT8_E8M0FNU] = {.name = "float8_e8m0fnu", 1, FLOAT, 0, 127, EXPONENT_ONLY},
};

static const description *describe(qp_dtype dtype) {
    return &descriptions[(unsigned)dtype < QP_DTYPE_END ? dtype : QP_NO_DTYPE];
}

const char *qp_dtype_name(qp_dtype dtype) {
    return describe(dtype)->name;
}

const char *qp_dtype_label(qp_dtype dtype) {
    const char *name = qp_dtype_name(dtype);
    return name ? name : "no valid type";
}

qp_dtype qp_dtype_from_name(const char *name) {
    for (qp_dtype dtype = QP_BOOL; dtype < QP_DTYPE_END; dtype++)
        if (strcmp(name, descriptions[dtype].name) == 0)
            return dtype;
    return QP_NO_DTYPE;
}

size_t qp_dtype_size(qp_dtype dtype) {
    return describe(dtype)->size;
}

bool qp_dtype_is_float(qp_dtype dtype) {
    return describe(dtype)->kind == FLOAT;
}

bool qp_dtype_is_wide_float(qp_dtype dtype) {
    return qp_dtype_is_float(dtype) && qp_dtype_size(dtype) > 1;
}

bool qp_dtype_is_signed_integer(qp_dtype dtype) {
    return describe(dtype)->kind == SIGNED;
}

bool qp_dtype_is_integer(qp_dtype dtype) {
    return describe(dtype)->kind == UNSIGNED || describe(dtype)->kind == SIGNED;
}

qp_code_type qp_dtype_range(qp_dtype dtype) {
    int bits = dtype == QP_BOOL ? 1 : 8 * (int)qp_dtype_size(dtype);
    return (qp_code_type){bits, qp_dtype_is_signed_integer(dtype)};
}

qp_dtype qp_dtype_holding(qp_code_type range, qp_dtype preferred) {
    if (qp_dtype_is_integer(preferred) && qp_code_type_fits(range, qp_dtype_range(preferred)))
        return preferred;
    qp_dtype dtype = range.is_signed ? QP_INT8 : QP_UINT8;
    range.bits = (int)qp_min(range.bits, QP_MAX_BITS);
    while (!qp_code_type_fits(range, qp_dtype_range(dtype)))
        dtype++;
    return dtype;
}

static double small_float_value(const description *type, unsigned code) {
    if (type->specials == EXPONENT_ONLY)
        return code == 0xff ? NAN : ldexp(1, (int)code - type->exponent_bias);
    unsigned sign_bit = type->size == 1 ? 0x80 : 0x8000;
    unsigned magnitude = code & (sign_bit - 1), unit = 1U << type->mantissa_bits;
    int exponent = (int)(magnitude / unit);
    double value = ldexp(magnitude % unit + (exponent ? unit : 0),
                         (exponent ? exponent : 1) - type->exponent_bias - type->mantissa_bits);
    if (type->specials == IEEE && magnitude >= sign_bit - unit)
        value = magnitude % unit ? NAN : INFINITY;
    if ((type->specials == NAN_ALL_ONES && magnitude == sign_bit - 1) ||
        (type->specials == NAN_MINUS_ZERO && code == sign_bit))
        value = NAN;
    return code & sign_bit ? -value : value;
}

double qp_float_value(qp_dtype dtype, const void *element) {
    if (!qp_dtype_is_float(dtype))
        return NAN;
    union {
        uint16_t code;
        float single;
        double wide;
    } loaded = {.wide = 0};
    memcpy(&loaded, element, qp_dtype_size(dtype));
    if (dtype == QP_FLOAT64)
        return loaded.wide;
    return dtype == QP_FLOAT32 ? loaded.single : small_float_value(describe(dtype), loaded.code);
}
