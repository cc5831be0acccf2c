#include "harness.h"

#define CIRCUIT(name)                                                                              \
    {#name, check_elementwise, QP_##name, false}, {                                                \
#name " of every pair", check_every_pair, QP_##name, false                                 \
    }
#define REDUCTION(name)                                                                            \
    { #name, check_reduce, QP_##name, false }
#define SCAN(name)                                                                                 \
    { "running " #name, check_scan, QP_##name, false }
#define BY_INDEX(reader, writer, check)                                                            \
    {reader, check, READS, true}, {writer, check, QP_ASSIGN, true},                                \
        {writer ", adding", check, QP_UPDATE_ADD, true},                                           \
        {writer ", multiplying", check, QP_UPDATE_MULTIPLY, true},                                 \
        {writer ", least", check, QP_UPDATE_MIN, true}, {                                          \
        writer ", greatest", check, QP_UPDATE_MAX, true                                            \
    }

const operation operations[] = {
    {"full", check_full, 0, false},
    {"arange", check_arange, 0, false},
    {"random uniform", check_random, 0, false},
    {"random Bernoulli", check_random, 1, false},
    {"random normal", check_random, 2, false},
    {"fit", check_fit, 0, false},
    CIRCUIT(CAST),
    CIRCUIT(NEGATE),
    CIRCUIT(ABS),
    CIRCUIT(SIGN),
    CIRCUIT(NOT),
    CIRCUIT(POPCOUNT),
    CIRCUIT(ADD),
    CIRCUIT(SUBTRACT),
    CIRCUIT(MULTIPLY),
    CIRCUIT(DIVIDE),
    CIRCUIT(FLOOR_DIVIDE),
    CIRCUIT(FMOD),
    CIRCUIT(REMAINDER),
    CIRCUIT(POWER),
    CIRCUIT(MINIMUM),
    CIRCUIT(MAXIMUM),
    CIRCUIT(AND),
    CIRCUIT(OR),
    CIRCUIT(XOR),
    CIRCUIT(SHIFT_LEFT),
    CIRCUIT(SHIFT_RIGHT),
    CIRCUIT(EQUAL),
    CIRCUIT(NOT_EQUAL),
    CIRCUIT(LESS),
    CIRCUIT(LESS_EQUAL),
    CIRCUIT(GREATER),
    CIRCUIT(GREATER_EQUAL),
    CIRCUIT(CLAMP),
    CIRCUIT(WHERE),
    REDUCTION(SUM),
    REDUCTION(PRODUCT),
    REDUCTION(MIN),
    REDUCTION(MAX),
    REDUCTION(ARGMIN),
    REDUCTION(ARGMAX),
    REDUCTION(MEAN),
    REDUCTION(ANY),
    REDUCTION(ALL),
    REDUCTION(COUNT_NONZERO),
    {"MIN with indices", check_reduce_with_indices, QP_MIN, false},
    {"MAX with indices", check_reduce_with_indices, QP_MAX, false},
    SCAN(SUM),
    SCAN(PRODUCT),
    SCAN(MIN),
    SCAN(MAX),
    {"histogram", check_histogram, 0, true},
    {"slice", check_slice, READS, false},
    {"slice assign", check_slice, QP_ASSIGN, false},
    {"permute", check_permute, false, false},
    {"swap axes", check_permute, true, false},
    {"flip", check_flip, 0, false},
    {"expand", check_expand, 0, false},
    {"unfold", check_unfold, 0, false},
    {"repeat", check_repeat, false, false},
    {"tile", check_repeat, true, false},
    {"concatenate", check_concatenate, false, false},
    {"flatten", check_concatenate, true, false},
    {"unflatten", check_unflatten, 0, false},
    {"pack fields", check_fields, true, false},
    {"unpack fields", check_fields, false, false},
    BY_INDEX("take", "put", check_take),
    BY_INDEX("take along axis", "put along axis", check_take_along),
    BY_INDEX("gather nd", "scatter nd", check_points),
    {"mask select", check_mask, READS, true},
    {"mask assign", check_mask, QP_ASSIGN, true},
    {"flat nonzero", check_nonzero, true, false},
    {"nonzero", check_nonzero, false, true},
    {"sort", check_sort, false, true},
    {"top k", check_sort, true, true},
    {"unique", check_unique, false, true},
    {"unique consecutive", check_unique, true, true},
    {"matmul", check_matmul, 0, false},
    {"hamming", check_hamming, false, false},
    {"hamming nearest", check_hamming, true, true},
};

const size_t operation_count = COUNT(operations);
