/* Moving, choosing and ordering the elements of packed tensors. See result.h for the rules. */
#ifndef QPLANES_ARRANGE_H
#define QPLANES_ARRANGE_H

#include <qplanes/result.h>

/* ---- Where NumPy gives a view ----
 *
 * Unless `how` asks for a type or a target, the result is a view if its elements are one run of the
 * tensor's. Otherwise it is a read-only copy, so that a write to it fails and is not lost. */

/* Python's start:stop:step, with QP_OPEN for a bound that is left out. */
#define QP_OPEN INT64_MIN
typedef struct qp_range {
    int64_t start, stop, step;
} qp_range;

/* The ranges are for the first `count` axes. */
QP_API qp_status qp_slice(const qp_tensor *tensor, int count, const qp_range *ranges,
                          const qp_result *how, qp_tensor **out, qp_error *error);
/* Axis i of the result is axis axes[i] of the tensor. */
QP_API qp_status qp_permute(const qp_tensor *tensor, int count, const int *axes,
                            const qp_result *how, qp_tensor **out, qp_error *error);
QP_API qp_status qp_swap_axes(const qp_tensor *tensor, int first, int second, const qp_result *how,
                              qp_tensor **out, qp_error *error);
QP_API qp_status qp_flip(const qp_tensor *tensor, int count, const int *axes, const qp_result *how,
                         qp_tensor **out, qp_error *error);
/* Broadcasts to the shape. */
QP_API qp_status qp_expand(const qp_tensor *tensor, int ndim, const int64_t *shape,
                           const qp_result *how, qp_tensor **out, qp_error *error);
/* The axis then counts windows, `step` apart, and a new last axis runs through each. */
QP_API qp_status qp_unfold(const qp_tensor *tensor, int axis, int64_t size, int64_t step,
                           const qp_result *how, qp_tensor **out, qp_error *error);

/* ---- Copies ---- */

/* abc becomes aabbcc. */
QP_API qp_status qp_repeat(const qp_tensor *tensor, int axis, int64_t times, const qp_result *how,
                           qp_tensor **out, qp_error *error);
/* abc becomes abcabc. */
QP_API qp_status qp_tile(const qp_tensor *tensor, int axis, int64_t times, const qp_result *how,
                         qp_tensor **out, qp_error *error);
QP_API qp_status qp_concatenate(const qp_tensor *const *tensors, int64_t count, int axis,
                                const qp_result *how, qp_tensor **out, qp_error *error);

/* ---- By index. An index out of range is QP_ERROR_INDEX. ---- */

/* Whole entries of the axis, which the indices' own axes replace. */
QP_API qp_status qp_take(const qp_tensor *tensor, int axis, const qp_tensor *indices,
                         const qp_result *how, qp_tensor **out, qp_error *error);
/* One element for each index. The indices broadcast against the tensor's other axes. */
QP_API qp_status qp_take_along_axis(const qp_tensor *tensor, int axis, const qp_tensor *indices,
                                    const qp_result *how, qp_tensor **out, qp_error *error);
/* The last axis of the indices holds a position in the tensor's first axes. */
QP_API qp_status qp_gather_nd(const qp_tensor *tensor, const qp_tensor *indices,
                              const qp_result *how, qp_tensor **out, qp_error *error);
/* Row-major positions in a shape, from one tensor of indices for each of its axes. */
QP_API qp_status qp_ravel_indices(const qp_tensor *const *indices, int ndim, const int64_t *shape,
                                  qp_tensor **out, qp_error *error);

/* ---- By mask. An element that is not zero is true. ---- */

/* The mask has the shape of the tensor's first axes, which become one. */
QP_API qp_status qp_mask_select(const qp_tensor *tensor, const qp_tensor *mask,
                                const qp_result *how, qp_tensor **out, qp_error *error);
/* The row-major positions of the true elements. */
QP_API qp_status qp_flat_nonzero(const qp_tensor *mask, qp_tensor **out, qp_error *error);
/* Their indices: `out` gets one tensor for each axis. */
QP_API qp_status qp_nonzero(const qp_tensor *mask, qp_tensor **out, qp_error *error);

/* ---- Writing in place ----
 *
 * Each writes to the elements that its reading twin would give, and broadcasts the values to their
 * shape. The target keeps its type, and is unchanged after any failure. Arguments may overlap. */

/* With repeated indices the last value is assigned, and the others accumulate. */
typedef enum qp_update {
    QP_ASSIGN,
    QP_UPDATE_ADD,
    QP_UPDATE_MULTIPLY,
    QP_UPDATE_MIN,
    QP_UPDATE_MAX
} qp_update;

QP_API qp_status qp_slice_assign(qp_tensor *target, int count, const qp_range *ranges,
                                 qp_operand values, qp_overflow overflow, qp_error *error);
QP_API qp_status qp_mask_assign(qp_tensor *target, const qp_tensor *mask, qp_operand values,
                                qp_overflow overflow, qp_error *error);
QP_API qp_status qp_put(qp_tensor *target, int axis, const qp_tensor *indices, qp_operand values,
                        qp_update update, qp_overflow overflow, qp_error *error);
QP_API qp_status qp_put_along_axis(qp_tensor *target, int axis, const qp_tensor *indices,
                                   qp_operand values, qp_update update, qp_overflow overflow,
                                   qp_error *error);
QP_API qp_status qp_scatter_nd(qp_tensor *target, const qp_tensor *indices, qp_operand values,
                               qp_update update, qp_overflow overflow, qp_error *error);

/* ---- Order. Equal elements keep theirs. The axis may be QP_ALL_AXES. ---- */

/* Either result may be NULL. `how` is for the values. */
QP_API qp_status qp_sort(const qp_tensor *tensor, int axis, bool descending, const qp_result *how,
                         qp_tensor **values, qp_tensor **indices, qp_error *error);
/* The first k of that order. */
QP_API qp_status qp_top_k(const qp_tensor *tensor, int axis, int64_t k, bool largest,
                          qp_tensor **values, qp_tensor **indices, qp_error *error);

/* Where to put the results that are wanted. The others are NULL. */
typedef struct qp_unique_results {
    qp_tensor **values;
    qp_tensor **first_indices;
    qp_tensor **inverse; /* the tensor's shape with QP_ALL_AXES, and otherwise one axis */
    qp_tensor **counts;
} qp_unique_results;

/* The distinct elements, or slices along an axis, ascending by code. With `consecutive` it only
 * merges equal neighbours. */
QP_API qp_status qp_unique(const qp_tensor *tensor, int axis, bool consecutive,
                           qp_unique_results results, qp_error *error);

/* ---- Lists ---- */

/* All the codes along one axis, in a type that holds them. A single tensor gives a view. */
QP_API qp_status qp_flatten(const qp_tensor *const *tensors, int64_t count, const qp_result *how,
                            qp_tensor **out, qp_error *error);
/* `count` views of `flat`, with its type and the templates' shapes and parameters. */
QP_API qp_status qp_unflatten(const qp_tensor *flat, const qp_tensor *const *templates,
                              int64_t count, qp_tensor **out, qp_error *error);

/* A sparse tensor, as [sparse axes, n] indices and [n, ...] values. */
typedef struct qp_sparse {
    qp_tensor *indices, *values;
} qp_sparse;

/* The same two calls, on the indices and on the values. */
QP_API qp_status qp_flatten_sparse(const qp_sparse *tensors, int64_t count, qp_sparse *out,
                                   qp_error *error);
QP_API qp_status qp_unflatten_sparse(qp_sparse flat, const qp_sparse *templates, int64_t count,
                                     qp_sparse *out, qp_error *error);

/* ---- Fields: several codes side by side in a word, as other tools pack them ---- */

typedef struct qp_field_options {
    size_t size;
    int field_bits; /* 1, 2, 4 or 8; the default is 1 */
    int word_bits;  /* 8, 16, 32 or 64; the default is 8 */
    bool first_low; /* the first field is a word's least significant */
    bool is_signed; /* fields are two's complement */
} qp_field_options;

/* Unsigned words, the last along the axis padded with zeros. The axis may be QP_ALL_AXES.
 * A one-bit field tells if the element is not zero. A wider one must hold it. */
QP_API qp_status qp_pack_fields(const qp_tensor *tensor, int axis, const qp_field_options *options,
                                qp_tensor **out, qp_error *error);
/* The first `count` fields along the axis, then zeros; or with QP_OPEN, all of them. A negative
 * count leaves that many off. Signed words count as their two's complement. */
QP_API qp_status qp_unpack_fields(const qp_tensor *words, int axis, int64_t count,
                                  const qp_field_options *options, qp_tensor **out,
                                  qp_error *error);

#endif
