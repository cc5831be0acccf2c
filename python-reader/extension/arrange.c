/* qplanes/arrange.h. A call that takes `how` takes it first. */
#include "operands.h"

typedef struct {
    int count;
    qp_range ranges[QP_MAX_RANK];
} ranges_argument;

/* A tuple of slices. */
static int as_ranges(PyObject *object, void *ranges_address) {
    ranges_argument *list = ranges_address;
    /* The library refuses more ranges than axes before it looks at them. */
    list->count = (int)PyTuple_Size(object);
    for (int i = 0; i < list->count && i < QP_MAX_RANK; i++) {
        PyObject *item = PyTuple_GetItem(object, i);
        Py_ssize_t start, stop, step;
        if (!PySlice_Check(item))
            return PyErr_Format(PyExc_TypeError, "a range must be a slice") != NULL;
        if (PySlice_Unpack(item, &start, &stop, &step) != 0)
            return 0;
        /* A start far before the axis must not read as an open one. */
        list->ranges[i] = (qp_range){start + (start == QP_OPEN), stop + (stop == QP_OPEN), step};
    }
    return list->count >= 0;
}

FUNCTION(sliced) {
    how_argument how;
    qp_tensor *tensor;
    ranges_argument list;
    if (!PyArg_ParseTuple(arguments, "O&O&O&", as_how, &how, as_tensor, &tensor, as_ranges, &list))
        return NULL;
    RETURN_TENSOR(qp_slice(tensor, list.count, list.ranges, how.given, &result, &error));
}

typedef qp_status axes_call(const qp_tensor *tensor, int count, const int *axes,
                            const qp_result *how, qp_tensor **out, qp_error *error);

static PyObject *with_axes(PyObject *arguments, axes_call *call) {
    how_argument how;
    qp_tensor *tensor;
    shape_argument given;
    if (!PyArg_ParseTuple(arguments, "O&O&O&", as_how, &how, as_tensor, &tensor, as_shape, &given))
        return NULL;
    if (given.ndim > QP_MAX_RANK)
        return PyErr_Format(PyExc_ValueError, "there are more axes than any tensor has");
    int axes[QP_MAX_RANK];
    for (int i = 0; i < given.ndim; i++)
        axes[i] = (int)given.dims[i];
    RETURN_TENSOR(call(tensor, given.ndim, axes, how.given, &result, &error));
}

FUNCTION(permute) {
    return with_axes(arguments, qp_permute);
}

FUNCTION(flip) {
    return with_axes(arguments, qp_flip);
}

FUNCTION(expand) {
    how_argument how;
    qp_tensor *tensor;
    shape_argument shape;
    if (!PyArg_ParseTuple(arguments, "O&O&O&", as_how, &how, as_tensor, &tensor, as_shape, &shape))
        return NULL;
    RETURN_TENSOR(qp_expand(tensor, shape.ndim, shape.dims, how.given, &result, &error));
}

FUNCTION(unfold) {
    how_argument how;
    qp_tensor *tensor;
    int axis;
    long long size, step;
    if (!PyArg_ParseTuple(arguments, "O&O&iLL", as_how, &how, as_tensor, &tensor, &axis, &size,
                          &step))
        return NULL;
    RETURN_TENSOR(qp_unfold(tensor, axis, size, step, how.given, &result, &error));
}

FUNCTION(repeat) {
    how_argument how;
    qp_tensor *tensor;
    int axis, tiles;
    long long times;
    if (!PyArg_ParseTuple(arguments, "O&O&O&Lp", as_how, &how, as_tensor, &tensor, as_axis, &axis,
                          &times, &tiles))
        return NULL;
    RETURN_TENSOR((tiles ? qp_tile : qp_repeat)(tensor, axis, times, how.given, &result, &error));
}

FUNCTION(concatenate) {
    how_argument how;
    HELD_LIST list = {0};
    int axis;
    if (!PyArg_ParseTuple(arguments, "O&O&O&", as_how, &how, as_list, &list, as_axis, &axis))
        return NULL;
    RETURN_TENSOR(qp_concatenate(list.tensors, list.count, axis, how.given, &result, &error));
}

FUNCTION(take) {
    how_argument how;
    qp_tensor *tensor, *indices;
    int axis, along;
    if (!PyArg_ParseTuple(arguments, "O&O&O&O&p", as_how, &how, as_tensor, &tensor, as_axis, &axis,
                          as_tensor, &indices, &along))
        return NULL;
    RETURN_TENSOR(
        (along ? qp_take_along_axis : qp_take)(tensor, axis, indices, how.given, &result, &error));
}

FUNCTION(gather_nd) {
    return combine(arguments, qp_gather_nd);
}

FUNCTION(ravel_indices) {
    HELD_LIST list = {0};
    shape_argument shape;
    if (!PyArg_ParseTuple(arguments, "O&O&", as_list, &list, as_shape, &shape))
        return NULL;
    if (list.count != shape.ndim)
        return PyErr_Format(PyExc_ValueError, "each axis needs one tensor of indices");
    RETURN_TENSOR(qp_ravel_indices(list.tensors, shape.ndim, shape.dims, &result, &error));
}

FUNCTION(mask_select) {
    return combine(arguments, qp_mask_select);
}

FUNCTION(flat_nonzero) {
    qp_tensor *mask;
    if (!PyArg_ParseTuple(arguments, "O&", as_tensor, &mask))
        return NULL;
    RETURN_TENSOR(qp_flat_nonzero(mask, &result, &error));
}

FUNCTION(nonzero) {
    qp_tensor *mask;
    if (!PyArg_ParseTuple(arguments, "O&", as_tensor, &mask))
        return NULL;
    RETURN_TENSORS(QP_MAX_RANK, qp_nonzero(mask, results, &error));
}

FUNCTION(slice_assign) {
    qp_tensor *target;
    ranges_argument list;
    qp_operand values;
    return none_if(
        PyArg_ParseTuple(arguments, "O&O&O&", as_tensor, &target, as_ranges, &list, as_operand,
                         &values) &&
        SUCCEEDS(qp_slice_assign(target, list.count, list.ranges, values, QP_CHECK, &error)));
}

FUNCTION(mask_assign) {
    qp_tensor *target, *mask;
    qp_operand values;
    return none_if(PyArg_ParseTuple(arguments, "O&O&O&", as_tensor, &target, as_tensor, &mask,
                                    as_operand, &values) &&
                   SUCCEEDS(qp_mask_assign(target, mask, values, QP_CHECK, &error)));
}

FUNCTION(put) {
    qp_tensor *target, *indices;
    qp_operand values;
    int axis, update, overflow, along;
    return none_if(PyArg_ParseTuple(arguments, "O&O&O&O&iip", as_tensor, &target, as_axis, &axis,
                                    as_tensor, &indices, as_operand, &values, &update, &overflow,
                                    &along) &&
                   SUCCEEDS((along ? qp_put_along_axis : qp_put)(target, axis, indices, values,
                                                                 update, overflow, &error)));
}

FUNCTION(scatter_nd) {
    qp_tensor *target, *indices;
    qp_operand values;
    int update, overflow;
    return none_if(PyArg_ParseTuple(arguments, "O&O&O&ii", as_tensor, &target, as_tensor, &indices,
                                    as_operand, &values, &update, &overflow) &&
                   SUCCEEDS(qp_scatter_nd(target, indices, values, update, overflow, &error)));
}

FUNCTION(sort) {
    how_argument how;
    qp_tensor *tensor;
    int axis, descending, wants_indices;
    if (!PyArg_ParseTuple(arguments, "O&O&O&pp", as_how, &how, as_tensor, &tensor, as_axis, &axis,
                          &descending, &wants_indices))
        return NULL;
    RETURN_TENSOR(qp_sort(tensor, axis, descending, how.given, wants_indices ? NULL : &result,
                          wants_indices ? &result : NULL, &error));
}

FUNCTION(top_k) {
    qp_tensor *tensor;
    int axis, largest;
    long long k;
    if (!PyArg_ParseTuple(arguments, "O&O&Lp", as_tensor, &tensor, as_axis, &axis, &k, &largest))
        return NULL;
    RETURN_TENSORS(2, qp_top_k(tensor, axis, k, largest, results, results + 1, &error));
}

FUNCTION(unique) {
    qp_tensor *tensor;
    int axis, consecutive, first, inverse, counts;
    if (!PyArg_ParseTuple(arguments, "O&O&pppp", as_tensor, &tensor, as_axis, &axis, &consecutive,
                          &first, &inverse, &counts))
        return NULL;
    RETURN_TENSORS(
        4, qp_unique(tensor, axis, consecutive,
                     (qp_unique_results){results, first ? results + 1 : NULL,
                                         inverse ? results + 2 : NULL, counts ? results + 3 : NULL},
                     &error));
}

FUNCTION(flatten) {
    how_argument how;
    HELD_LIST list = {0};
    if (!PyArg_ParseTuple(arguments, "O&O&", as_how, &how, as_list, &list))
        return NULL;
    RETURN_TENSOR(qp_flatten(list.tensors, list.count, how.given, &result, &error));
}

FUNCTION(unflatten) {
    qp_tensor *flat;
    HELD_LIST list = {0};
    if (!PyArg_ParseTuple(arguments, "O&O&", as_tensor, &flat, as_list, &list))
        return NULL;
    bool succeeded = SUCCEEDS(qp_unflatten(flat, list.tensors, list.count, list.results, &error));
    return wrap_all_if(succeeded, list.results, list.count);
}

/* (bits of a field, bits of a word, the first is low, signed) */
static int as_field_options(PyObject *object, void *options_address) {
    int field_bits, word_bits, first_low, is_signed;
    if (!PyArg_ParseTuple(object, "iipp", &field_bits, &word_bits, &first_low, &is_signed))
        return 0;
    *(qp_field_options *)options_address =
        (qp_field_options){sizeof(qp_field_options), field_bits, word_bits, first_low, is_signed};
    return 1;
}

FUNCTION(pack_fields) {
    qp_tensor *tensor;
    int axis;
    qp_field_options options;
    if (!PyArg_ParseTuple(arguments, "O&O&O&", as_tensor, &tensor, as_axis, &axis, as_field_options,
                          &options))
        return NULL;
    RETURN_TENSOR(qp_pack_fields(tensor, axis, &options, &result, &error));
}

FUNCTION(unpack_fields) {
    qp_tensor *words;
    int axis;
    qp_field_options options;
    long long count = QP_OPEN;
    if (!PyArg_ParseTuple(arguments, "O&O&O&|L", as_tensor, &words, as_axis, &axis,
                          as_field_options, &options, &count))
        return NULL;
    RETURN_TENSOR(qp_unpack_fields(words, axis, count, &options, &result, &error));
}

PyMethodDef arrange_methods[] = {METHOD(sliced),
                                 METHOD(permute),
                                 METHOD(flip),
                                 METHOD(expand),
                                 METHOD(unfold),
                                 METHOD(repeat),
                                 METHOD(concatenate),
                                 METHOD(take),
                                 METHOD(gather_nd),
                                 METHOD(ravel_indices),
                                 METHOD(mask_select),
                                 METHOD(flat_nonzero),
                                 METHOD(nonzero),
                                 METHOD(slice_assign),
                                 METHOD(mask_assign),
                                 METHOD(put),
                                 METHOD(scatter_nd),
                                 METHOD(sort),
                                 METHOD(top_k),
                                 METHOD(unique),
                                 METHOD(flatten),
                                 METHOD(unflatten),
                                 METHOD(pack_fields),
                                 METHOD(unpack_fields),
                                 {0}};
