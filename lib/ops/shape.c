/* Operations that read a tensor through a layout. */
#include "ops/carry.h"
#include "ops/output.h"

typedef enum { AS_COPY, AS_VIEW } likeness;

static qp_status read_through(const qp_tensor *tensor, const qp_layout *layout,
                              const qp_shape *shape, likeness kind, const qp_result *how,
                              qp_tensor **out, qp_error *error) {
    QP_OUTPUT(output);
    QP_TRY(qp_output_begin(&output, how, tensor, error));
    bool stands_for_view = kind == AS_VIEW && !output.how.bits;
    bool is_view = stands_for_view && qp_layout_is_run(layout);
    if (is_view) {
        qp_tensor run = qp_borrow(tensor, layout->first, shape);
        QP_TRY(qp_tensor_share(&run, &output.tensor, error));
    } else {
        QP_TRY(
            qp_output_allocate(&output, shape, tensor->planes.type, tensor->source_dtype, error));
        output.tensor->read_only = stands_for_view;
    }
    QP_TRY(qp_carry_layout(tensor, layout, output.tensor, error));
    if (!is_view)
        QP_TRY(
            qp_layout_read(output.backend, tensor->planes, layout, output.tensor->planes, error));
    return qp_output_finish(&output, out, error);
}

static qp_status view_through(const qp_tensor *tensor, const qp_layout *layout,
                              const qp_result *how, qp_tensor **out, qp_error *error) {
    qp_shape shape;
    QP_TRY(qp_layout_shape(layout, &shape, error));
    return read_through(tensor, layout, &shape, AS_VIEW, how, out, error);
}

qp_status qp_slice(const qp_tensor *tensor, int count, const qp_range *ranges, const qp_result *how,
                   qp_tensor **out, qp_error *error) {
    qp_layout layout;
    QP_TRY(qp_layout_slice(&tensor->shape, count, ranges, &layout, error));
    /* Entries of the first axis share their parameters too. */
    if (!how && count == 1 && tensor->shape.size && qp_layout_is_run(&layout)) {
        int64_t start = layout.first / (tensor->shape.size / tensor->shape.dims[0]);
        return qp_tensor_slice(tensor, start, start + layout.axes[0].length, out, error);
    }
    return view_through(tensor, &layout, how, out, error);
}

/* Makes the axes count from 0, and refuses any that is named twice. */
static qp_status read_axes(const qp_tensor *tensor, int count, const int *axes, int *out,
                           qp_error *error) {
    uint64_t seen = 0;
    for (int i = 0; i < count; i++) {
        int axis;
        QP_TRY(qp_tensor_canonical_axis(tensor, axes[i], &axis, error));
        if (seen >> axis & 1)
            return QP_FAIL(error, QP_ERROR_ARGUMENT, "axis %d is named twice", axis);
        seen |= UINT64_C(1) << axis;
        out[i] = axis;
    }
    return QP_OK;
}

qp_status qp_permute(const qp_tensor *tensor, int count, const int *axes, const qp_result *how,
                     qp_tensor **out, qp_error *error) {
    if (count != tensor->shape.ndim)
        return QP_FAIL(error, QP_ERROR_ARGUMENT, "%d axes were given for rank %d", count,
                       tensor->shape.ndim);
    int order[QP_MAX_RANK];
    QP_TRY(read_axes(tensor, count, axes, order, error));
    qp_layout own, layout;
    qp_layout_of(&tensor->shape, &own);
    qp_layout_of(&tensor->shape, &layout);
    for (int i = 0; i < count; i++)
        layout.axes[i] = own.axes[order[i]];
    return view_through(tensor, &layout, how, out, error);
}

qp_status qp_swap_axes(const qp_tensor *tensor, int first, int second, const qp_result *how,
                       qp_tensor **out, qp_error *error) {
    QP_TRY(qp_tensor_canonical_axis(tensor, first, &first, error));
    QP_TRY(qp_tensor_canonical_axis(tensor, second, &second, error));
    int order[QP_MAX_RANK];
    for (int i = 0; i < tensor->shape.ndim; i++)
        order[i] = i == first ? second : i == second ? first : i;
    return qp_permute(tensor, tensor->shape.ndim, order, how, out, error);
}

qp_status qp_flip(const qp_tensor *tensor, int count, const int *axes, const qp_result *how,
                  qp_tensor **out, qp_error *error) {
    int flipped[QP_MAX_RANK];
    QP_TRY(read_axes(tensor, count, axes, flipped, error));
    qp_range ranges[QP_MAX_RANK];
    for (int i = 0; i < tensor->shape.ndim; i++)
        ranges[i] = (qp_range){QP_OPEN, QP_OPEN, 1};
    for (int i = 0; i < count; i++)
        ranges[flipped[i]].step = -1;
    return qp_slice(tensor, tensor->shape.ndim, ranges, how, out, error);
}

qp_status qp_expand(const qp_tensor *tensor, int ndim, const int64_t *dims, const qp_result *how,
                    qp_tensor **out, qp_error *error) {
    qp_shape shape;
    qp_layout layout;
    QP_TRY(qp_shape_init(&shape, ndim, dims, error));
    QP_TRY(qp_layout_broadcast(&tensor->shape, &shape, &layout, error));
    return read_through(tensor, &layout, &shape, AS_VIEW, how, out, error);
}

qp_status qp_unfold(const qp_tensor *tensor, int axis, int64_t size, int64_t step,
                    const qp_result *how, qp_tensor **out, qp_error *error) {
    QP_TRY(qp_tensor_canonical_axis(tensor, axis, &axis, error));
    qp_layout layout;
    qp_layout_of(&tensor->shape, &layout);
    qp_axis along = layout.axes[axis];
    if (size < 0 || size > along.length || step < 1)
        return QP_FAIL(error, QP_ERROR_ARGUMENT,
                       "an axis of %" PRId64 " has no windows of %" PRId64
                       " with the step %" PRId64,
                       along.length, size, step);
    layout.axes[axis] =
        (qp_axis){(along.length - size) / step + 1, along.from * qp_min(step, along.length), 0};
    layout.axes[layout.ndim++] = (qp_axis){size, along.from, 0};
    return view_through(tensor, &layout, how, out, error);
}

static qp_status multiply_axis(const qp_tensor *tensor, int axis, int64_t times, bool each_entry,
                               const qp_result *how, qp_tensor **out, qp_error *error) {
    qp_axes axes;
    QP_TRY(qp_read_axis(tensor, axis, &axes, error));
    if (times < 0)
        return QP_FAIL(error, QP_ERROR_ARGUMENT, "cannot repeat %" PRId64 " times", times);
    int64_t length;
    if (__builtin_mul_overflow(qp_lines_along(&tensor->shape, axes).length, times, &length))
        length = INT64_MAX;
    qp_shape shape;
    QP_TRY(qp_replace_axes(&tensor->shape, axes, 1, &length, &shape, error));
    qp_layout layout;
    qp_layout_of(&tensor->shape, &layout);
    int at = each_entry ? axes.end : axes.first;
    memmove(layout.axes + at + 1, layout.axes + at, (layout.ndim++ - at) * sizeof layout.axes[0]);
    layout.axes[at] = (qp_axis){length ? times : 0, 0, 0};
    return read_through(tensor, &layout, &shape, AS_COPY, how, out, error);
}

qp_status qp_repeat(const qp_tensor *tensor, int axis, int64_t times, const qp_result *how,
                    qp_tensor **out, qp_error *error) {
    return multiply_axis(tensor, axis, times, true, how, out, error);
}

qp_status qp_tile(const qp_tensor *tensor, int axis, int64_t times, const qp_result *how,
                  qp_tensor **out, qp_error *error) {
    return multiply_axis(tensor, axis, times, false, how, out, error);
}
