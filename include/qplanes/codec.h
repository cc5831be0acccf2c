/* Between plain arrays and tensors. No result depends on the instruction set or thread count. */
#ifndef QPLANES_CODEC_H
#define QPLANES_CODEC_H

#include <qplanes/tensor.h>

#define QP_MAX_QUANTIZE_BITS 16
#define QP_MIN_BPW 2
#define QP_MAX_BPW 8

typedef enum qp_sign {
    QP_SIGN_AUTO, /* signed if a value is negative */
    QP_UNSIGNED,
    QP_SIGNED
} qp_sign;

/* Packs bools or integers into `bits` planes, or with 0 into the fewest that hold them.
 * A value that does not fit is QP_ERROR_OVERFLOW. */
QP_API qp_status qp_pack(const qp_array *values, int bits, qp_sign sign, qp_tensor **out,
                         qp_error *error);
/* Overwrites the codes of a tensor of the same shape. An overflow leaves its codes undefined. */
QP_API qp_status qp_pack_into(const qp_array *values, qp_tensor *tensor, qp_error *error);

/* Writes `count` codes, from element `first` on, to `out`, which is aligned for `dtype` and
 * on the tensor's device. A code that does not fit `dtype` is QP_ERROR_OVERFLOW, and leaves `out`
 * as it was. */
QP_API qp_status qp_unpack(const qp_tensor *tensor, int64_t first, int64_t count, qp_dtype dtype,
                           void *out, qp_error *error);
/* The same for values, as float16, bfloat16, float32 or float64. They saturate. */
QP_API qp_status qp_dequantize(const qp_tensor *tensor, int64_t first, int64_t count,
                               qp_dtype dtype, void *out, qp_error *error);

#define QP_GROUP_ROW INT64_C(-1)
#define QP_GROUP_TENSOR INT64_C(-2)

typedef enum qp_compression {
    QP_COMPRESS_AUTO, /* zstd for a tensor that folds, and elsewhere LZ4 where it saves an eighth */
    QP_COMPRESS_LZ4,
    QP_COMPRESS_ZSTD,
    QP_COMPRESS_NONE
} qp_compression;

typedef struct qp_quantize_options {
    size_t size;
    int bits;           /* 1 to 16; the default is 4 */
    bool symmetric;     /* signed codes and no bias per group */
    int64_t group_size; /* the default is 32; or QP_GROUP_ROW or QP_GROUP_TENSOR */
    /* In place of those three: the bits per weight, 2 to 8, that the tensor takes once saved.
     * It has more planes than that in memory, and much less error at the same size on disk. */
    double bpw;
    qp_compression compression; /* that `bpw` counts on; a writer puts in its own */
} qp_quantize_options;

/* Quantizes float16, bfloat16, float32 or float64 values. Zeros stay zero, and a tensor with few
 * distinct values is stored exactly. NaN and infinity are refused, by index. */
QP_API qp_status qp_quantize(const qp_array *values, const qp_quantize_options *options,
                             qp_tensor **out, qp_error *error);

typedef struct qp_codes_options {
    size_t size;
    int bits; /* the default is the fewest that hold the codes, or what `levels` needs */
    qp_sign sign;
    qp_param scale, bias, offset;
    qp_param zero_point;    /* minus the bias, in its place: a scalar, or floats or integers */
    const qp_array *levels; /* 2^bits floats, for unsigned codes of up to 8 bits */
    const int *group_axis;  /* the default is 1, or 0 below rank 2 */
    /* The default is the whole row, or the power of two that gives the parameters' shape. */
    int64_t group_size;
    /* The rest of what a tensor records, for rebuilding one from its parts. */
    qp_dtype source_dtype; /* the default is float32 */
    int dropped;
    bool folds;
    qp_quality quality;
} qp_codes_options;

/* Makes a tensor from the caller's own codes and parameters, all copied exactly. */
QP_API qp_status qp_from_codes(const qp_array *codes, const qp_codes_options *options,
                               qp_tensor **out, qp_error *error);
/* The same from a tensor of plain integers. The default type is its own. */
QP_API qp_status qp_from_packed_codes(const qp_tensor *codes, const qp_codes_options *options,
                                      qp_tensor **out, qp_error *error);

#endif
