/* The tensor: bit planes with a shape, and the parameters that turn codes into values.
 *
 *     value = scale * (level(code) + bias) + offset
 *
 * Plane 0 holds each element's least significant bit. Signed codes are two's complement, with the
 * sign plane last. Elements are numbered in row-major order.
 */
#ifndef QPLANES_TENSOR_H
#define QPLANES_TENSOR_H

#include <qplanes/base.h>

#define QP_MAX_BITS 64

typedef struct qp_tensor qp_tensor;

/* A tensor of zeros with scale 1 and bias 0. It has precision + is_signed planes, 1 to 64. */
QP_API qp_status qp_tensor_new(int ndim, const int64_t *shape, int precision, bool is_signed,
                               qp_tensor **out, qp_error *error);
/* The same with undefined codes, to pass as a result's `into`. */
QP_API qp_status qp_tensor_empty(int ndim, const int64_t *shape, int precision, bool is_signed,
                                 qp_tensor **out, qp_error *error);
/* The same codes and parameters, with writable planes of its own. */
QP_API qp_status qp_tensor_copy(const qp_tensor *tensor, qp_tensor **out, qp_error *error);
/* Views of the tensor stay valid. */
QP_API void qp_tensor_free(qp_tensor *tensor);

/* "cpu" or "cuda". The tensors of one call must be on the same device. */
QP_API const char *qp_tensor_device(const qp_tensor *tensor);
/* The tensor on a device: a view, if it is there already. */
QP_API qp_status qp_tensor_to(const qp_tensor *tensor, const char *device, qp_tensor **out,
                              qp_error *error);
/* False for a copy that stands in for a view, and for the views of such a copy. See arrange.h. */
QP_API bool qp_tensor_is_writable(const qp_tensor *tensor);
/* Whether any parameter makes a value differ from its code. */
QP_API bool qp_tensor_is_scaled(const qp_tensor *tensor);

/* ---- Sizes ---- */

QP_API int qp_tensor_ndim(const qp_tensor *tensor);
/* Valid until the tensor is resized or freed. */
QP_API const int64_t *qp_tensor_shape(const qp_tensor *tensor);
QP_API int64_t qp_tensor_size(const qp_tensor *tensor);
/* The size rounded up to whole bytes, in bits: the length of a plane in Caffe2's buffer. */
QP_API int64_t qp_tensor_aligned_size(const qp_tensor *tensor);
/* The bytes of the planes alone: the length of Caffe2's buffer. */
QP_API int64_t qp_tensor_planes_nbytes(const qp_tensor *tensor);
/* The bytes of the planes and of every parameter array and table. */
QP_API int64_t qp_tensor_nbytes(const qp_tensor *tensor);
/* Turns an axis from -ndim to ndim - 1 into one from 0. */
QP_API qp_status qp_tensor_canonical_axis(const qp_tensor *tensor, int axis, int *out,
                                          qp_error *error);
/* The product of the sizes before `axis`, and from `axis` on. The axis is from -ndim to ndim. */
QP_API qp_status qp_tensor_size_to_axis(const qp_tensor *tensor, int axis, int64_t *out,
                                        qp_error *error);
QP_API qp_status qp_tensor_size_from_axis(const qp_tensor *tensor, int axis, int64_t *out,
                                          qp_error *error);

/* ---- Codes ---- */

QP_API int qp_tensor_bits(const qp_tensor *tensor);
QP_API int qp_tensor_precision(const qp_tensor *tensor);
QP_API bool qp_tensor_is_signed(const qp_tensor *tensor);
/* The type that the tensor was made from. */
QP_API qp_dtype qp_tensor_source_dtype(const qp_tensor *tensor);
/* The source's type if it holds every possible code, or else the narrowest one that does. */
QP_API qp_dtype qp_tensor_code_dtype(const qp_tensor *tensor);
/* The code type for a tensor of integers. For any other, the source's float type or float32. */
QP_API qp_dtype qp_tensor_value_dtype(const qp_tensor *tensor);

QP_API qp_status qp_tensor_get_bit(const qp_tensor *tensor, int plane, int64_t index, bool *out,
                                   qp_error *error);
/* Atomic, so threads may set different bits of one storage at once. */
QP_API qp_status qp_tensor_set_bit(qp_tensor *tensor, int plane, int64_t index, bool value,
                                   qp_error *error);

/* These two give the tensor new planes, which its views do not share. */

/* Keeps the first codes in row-major order and adds zeros. Refuses parameters per group. */
QP_API qp_status qp_tensor_resize(qp_tensor *tensor, int ndim, const int64_t *shape,
                                  qp_error *error);
/* Keeps every code, or fails with QP_ERROR_OVERFLOW. Refuses a tensor with levels. */
QP_API qp_status qp_tensor_set_type(qp_tensor *tensor, int precision, bool is_signed,
                                    qp_error *error);

/* ---- Views: they share the planes, so a write to one shows in the other ---- */

/* With parameters per group, the new shape must split into the same rows and columns. */
QP_API qp_status qp_tensor_reshape(const qp_tensor *tensor, int ndim, const int64_t *shape,
                                   qp_tensor **out, qp_error *error);
/* Entries start to stop - 1 of the first axis, at any bit offset. It must start a group. */
QP_API qp_status qp_tensor_slice(const qp_tensor *tensor, int64_t start, int64_t stop,
                                 qp_tensor **out, qp_error *error);
/* The codes as plain integers. */
QP_API qp_status qp_tensor_codes(const qp_tensor *tensor, qp_tensor **out, qp_error *error);
/* The top `count` planes. Each code stands for the middle of the range that was dropped. */
QP_API qp_status qp_tensor_top_planes(const qp_tensor *tensor, int count, qp_tensor **out,
                                      qp_error *error);
/* How many low planes qp_tensor_top_planes has dropped. */
QP_API int qp_tensor_dropped(const qp_tensor *tensor);
/* Whether it comes from quantizing to a size. Its top planes then hold little but outliers, and a
 * file has it folded and compressed. */
QP_API bool qp_tensor_folds(const qp_tensor *tensor);

/* ---- Parameters ----
 *
 * The axes before the group axis count rows, and the others count columns. Each row is cut into
 * groups; the last may be short. */

typedef enum qp_role { QP_SCALE, QP_BIAS, QP_OFFSET, QP_ROLE_END } qp_role;

typedef enum qp_param_kind {
    QP_PARAM_ABSENT, /* a scale of 1; no bias or offset */
    QP_PARAM_SCALAR,
    QP_PARAM_ARRAY, /* [rows, groups] floats */
    QP_PARAM_TENSOR /* a [rows, groups] tensor whose own parameters are not tensors */
} qp_param_kind;

typedef struct qp_param {
    qp_param_kind kind;
    double scalar;
    qp_array array;
    const qp_tensor *tensor;
} qp_param;

/* Absent only for an invalid role. What it points to lasts until the tensor is changed or freed. */
QP_API qp_param qp_tensor_param(const qp_tensor *tensor, qp_role role);
/* Copies the parameter, whose values must be finite. A tensor without groups gets one per row. */
QP_API qp_status qp_tensor_set_param(qp_tensor *tensor, qp_role role, const qp_param *param,
                                     qp_error *error);
/* The table of 2^bits floats that codes index. Its `data` is NULL if there is none. */
QP_API qp_array qp_tensor_levels(const qp_tensor *tensor);
QP_API int qp_tensor_group_axis(const qp_tensor *tensor);
/* 0 if no parameter is per group. */
QP_API int64_t qp_tensor_group_size(const qp_tensor *tensor);

/* What the quantizer recorded. A partial view lacks it, and a write through any view clears it. */
typedef struct qp_quality {
    char method[32];        /* "fixed_width", "exact", or "" when nothing is recorded */
    double error;           /* the root mean square of the error, over that of the values */
    double worst_row_error; /* the same ratio in the row where it is largest */
} qp_quality;

QP_API qp_quality qp_tensor_quality(const qp_tensor *tensor);

/* ---- Caffe2's buffer: qp_tensor_planes_nbytes bytes, plane after plane ---- */

/* Caffe2 leaves open how a negative code is written. */
typedef enum qp_negatives {
    QP_NEGATIVES_REFUSED, /* fail if a sign bit is set */
    QP_TWOS_COMPLEMENT,
    QP_SIGN_MAGNITUDE
} qp_negatives;

QP_API qp_status qp_from_caffe2(const void *buffer, size_t nbytes, int ndim, const int64_t *shape,
                                int precision, bool is_signed, qp_negatives negatives,
                                qp_tensor **out, qp_error *error);
/* Refuses parameters other than one scale and one bias, which are all that Caffe2 holds. */
QP_API qp_status qp_to_caffe2(const qp_tensor *tensor, qp_negatives negatives, void *buffer,
                              size_t nbytes, qp_error *error);

#endif
