#include "ops/layout.h"

void qp_layout_of(const qp_shape *shape, qp_layout *out) {
    out->first = 0;
    out->ndim = shape->ndim;
    int64_t step = 1;
    for (int i = shape->ndim - 1; i >= 0; step *= shape->dims[i--])
        out->axes[i] = (qp_axis){shape->dims[i], step, 0};
}

qp_status qp_layout_broadcast(const qp_shape *shape, const qp_shape *wider, qp_layout *out,
                              qp_error *error) {
    out->first = 0;
    out->ndim = wider->ndim;
    int added = wider->ndim - shape->ndim;
    bool fits = added >= 0;
    int64_t step = 1;
    for (int i = wider->ndim - 1; fits && i >= 0; i--) {
        int64_t own = i < added ? 1 : shape->dims[i - added];
        fits = own == 1 || own == wider->dims[i];
        out->axes[i] = (qp_axis){wider->dims[i], own == 1 ? 0 : step, 0};
        step *= own;
    }
    if (!fits)
        return QP_FAIL(error, QP_ERROR_ARGUMENT, "the shape %s does not broadcast to %s",
                       qp_shape_format(shape).text, qp_shape_format(wider).text);
    return QP_OK;
}

/* Going backwards, -1 is the place before the first entry. */
static int64_t clip_bound(int64_t bound, int64_t length, bool backwards, int64_t if_open) {
    if (bound == QP_OPEN)
        return if_open;
    return qp_min(qp_max(bound < 0 ? bound + length : bound, -backwards), length - backwards);
}

qp_status qp_layout_slice(const qp_shape *shape, int count, const qp_range *ranges, qp_layout *out,
                          qp_error *error) {
    if (count < 0 || count > shape->ndim)
        return QP_FAIL(error, QP_ERROR_INDEX, "%d ranges were given for rank %d", count,
                       shape->ndim);
    qp_layout_of(shape, out);
    bool is_empty = !shape->size;
    for (int i = 0; i < count; i++) {
        int64_t step = ranges[i].step == QP_OPEN ? 1 : ranges[i].step, size = shape->dims[i];
        if (!step)
            return QP_FAIL(error, QP_ERROR_ARGUMENT, "the step of a slice cannot be zero");
        bool backwards = step < 0;
        int64_t start = clip_bound(ranges[i].start, size, backwards, backwards ? size - 1 : 0);
        int64_t stop = clip_bound(ranges[i].stop, size, backwards, backwards ? -1 : size);
        qp_axis *axis = &out->axes[i];
        axis->length =
            qp_divide_up(qp_max(backwards ? start - stop : stop - start, 0), llabs(step));
        out->first += start * axis->from;
        axis->from *= axis->length > 1 ? step : 1;
        is_empty |= !axis->length;
    }
    out->first = is_empty ? 0 : out->first;
    return QP_OK;
}

void qp_layout_crosswise(qp_lines lines, qp_layout *out) {
    out->first = 0;
    out->ndim = 3;
    out->axes[0] = (qp_axis){lines.outer, lines.length * lines.inner, 0};
    out->axes[1] = (qp_axis){lines.inner, 1, 0};
    out->axes[2] = (qp_axis){lines.length, lines.inner, 0};
}

void qp_layout_lengthwise(qp_lines lines, qp_layout *out) {
    out->first = 0;
    out->ndim = 3;
    out->axes[0] = (qp_axis){lines.length, lines.inner, 0};
    out->axes[1] = (qp_axis){lines.outer, lines.length * lines.inner, 0};
    out->axes[2] = (qp_axis){lines.inner, 1, 0};
}

qp_status qp_layout_shape(const qp_layout *layout, qp_shape *out, qp_error *error) {
    int64_t dims[QP_MAX_AXES];
    for (int i = 0; i < layout->ndim; i++)
        dims[i] = layout->axes[i].length;
    return qp_shape_init(out, layout->ndim, dims, error);
}

bool qp_layout_is_run(const qp_layout *layout) {
    bool is_run = true;
    int64_t size = 1;
    for (int i = layout->ndim - 1; i >= 0; size *= layout->axes[i--].length)
        is_run &= layout->axes[i].length == 1 || layout->axes[i].from == size;
    return is_run || !size;
}

qp_status qp_layout_copy(const qp_backend *backend, qp_planes from, const qp_layout *source,
                         qp_planes to, const qp_layout *target, qp_error *error) {
    qp_axis axes[QP_MAX_AXES];
    for (int i = 0; i < source->ndim; i++)
        axes[i] = (qp_axis){source->axes[i].length, source->axes[i].from, target->axes[i].from};
    qp_copy_job job = {qp_planes_from(from, source->first), qp_planes_from(to, target->first),
                       source->ndim, axes};
    return qp_copy_simplify(&job) ? backend->copy(&job, 1, error) : QP_OK;
}

qp_status qp_layout_read(const qp_backend *backend, qp_planes from, const qp_layout *layout,
                         qp_planes to, qp_error *error) {
    qp_layout run;
    run.first = 0;
    int64_t step = 1;
    for (int i = layout->ndim - 1; i >= 0; step *= layout->axes[i--].length)
        run.axes[i].from = step;
    return qp_layout_copy(backend, from, layout, to, &run, error);
}

qp_status qp_copy_run(const qp_backend *backend, qp_planes from, int64_t count, qp_planes to,
                      qp_error *error) {
    qp_copy_job job = {from, to, 1, &(qp_axis){count, 1, 1}};
    return count ? backend->copy(&job, 1, error) : QP_OK;
}

qp_status qp_laid_out(const qp_tensor *tensor, const qp_layout *layout, qp_tensor **out,
                      qp_error *error) {
    qp_shape shape;
    QP_TRY(qp_layout_shape(layout, &shape, error));
    qp_tensor run = qp_borrow(tensor, layout->first, &shape);
    if (qp_layout_is_run(layout))
        return qp_tensor_share(&run, out, error);
    QP_TEMPORARY(copy);
    QP_TRY(qp_tensor_allocate_wide(qp_backend_of(tensor), &shape, run.planes.type, run.source_dtype,
                                   &copy, error));
    QP_TRY(qp_layout_read(qp_backend_of(tensor), tensor->planes, layout, copy->planes, error));
    *out = qp_tensor_take(&copy);
    return QP_OK;
}

qp_status qp_spread(const qp_tensor *tensor, const qp_shape *shape, qp_tensor **out,
                    qp_error *error) {
    qp_layout layout;
    QP_TRY(qp_layout_broadcast(&tensor->shape, shape, &layout, error));
    return qp_laid_out(tensor, &layout, out, error);
}

qp_status qp_crosswise(const qp_tensor *tensor, qp_lines lines, qp_tensor **out, qp_error *error) {
    qp_layout layout;
    qp_layout_crosswise(lines, &layout);
    return qp_laid_out(tensor, &layout, out, error);
}

qp_status qp_rows_output_begin(qp_rows_output *rows, const qp_tensor *target, qp_lines lines,
                               qp_error *error) {
    *rows = (qp_rows_output){target, lines, NULL, target ? target->planes : (qp_planes){0}};
    if (!target || lines.inner == 1 || lines.length == 1)
        return QP_OK;
    QP_TRY(qp_tensor_allocate_wide(qp_backend_of(target), &target->shape, target->planes.type,
                                   QP_NO_DTYPE, &rows->buffer, error));
    rows->planes = rows->buffer->planes;
    return QP_OK;
}

qp_status qp_rows_output_finish(const qp_rows_output *rows, qp_error *error) {
    if (!rows->buffer)
        return QP_OK;
    qp_layout back;
    qp_layout_crosswise((qp_lines){rows->lines.outer, rows->lines.inner, rows->lines.length},
                        &back);
    return qp_layout_read(qp_backend_of(rows->target), rows->planes, &back, rows->target->planes,
                          error);
}

void qp_rows_output_drop(qp_rows_output *rows) {
    qp_tensor_drop(&rows->buffer);
}
