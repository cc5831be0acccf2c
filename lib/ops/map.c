/* Runs a mapping. An operand that broadcasts is spread out one slab at a time. */
#include "ops/map.h"

#include "ops/layout.h"

/* A shift this far moves any bit out of any tensor. */
enum { LONGEST_SHIFT = QP_MAX_BITS + 1 };

typedef struct {
    const qp_backend *backend;
    qp_shape shape;
    qp_map_job job;
    const qp_tensor *tensors[QP_MAX_OPERANDS];
    qp_bounds bounds[QP_MAX_OPERANDS];
    qp_tensor *replaced[QP_MAX_OPERANDS], *spread[QP_MAX_OPERANDS];
} map_call;

static void map_call_drop(map_call *call) {
    for (int i = 0; i < QP_MAX_OPERANDS; i++) {
        qp_tensor_free(call->replaced[i]);
        qp_tensor_free(call->spread[i]);
    }
}

static void set_operand(map_call *call, int i, qp_operand operand) {
    call->tensors[i] = operand.tensor;
    call->bounds[i] = qp_operand_bounds(operand);
    call->job.inputs[i] = operand.tensor ? qp_planes_input(operand.tensor->planes)
                                         : qp_constant_input(qp_scalar_of(operand));
    call->job.inputs[i].repeats = operand.tensor && operand.tensor->shape.size == 1;
}

static bool needs_spreading(const map_call *call, int i) {
    return call->tensors[i] && !call->job.inputs[i].repeats &&
           call->tensors[i]->shape.size != call->shape.size;
}

/* A slab is some entries of `axis`, at one position in the axes before it. */
typedef struct {
    int axis;
    int64_t entry_size, entries;
    int64_t held_first[QP_MAX_OPERANDS]; /* where each spread operand came from */
} slabs;

static qp_status spread_operand(map_call *call, int i, slabs *cut, int64_t first, int64_t entries,
                                qp_input *out, qp_error *error) {
    qp_layout whole, part;
    QP_TRY(qp_layout_broadcast(&call->tensors[i]->shape, &call->shape, &whole, error));
    part.first = 0;
    part.ndim = whole.ndim - cut->axis;
    memcpy(part.axes, whole.axes + cut->axis, part.ndim * sizeof part.axes[0]);
    part.axes[0].length = entries;
    for (int64_t axis = cut->axis, rest = first / cut->entry_size; axis >= 0; axis--) {
        part.first += rest % whole.axes[axis].length * whole.axes[axis].from;
        rest /= whole.axes[axis].length;
    }
    qp_planes planes = call->job.inputs[i].planes;
    *out = qp_planes_input(qp_planes_from(planes, part.first));
    if (qp_layout_is_run(&part))
        return QP_OK;
    qp_shape size = qp_shape_of_vector(cut->entries * cut->entry_size);
    if (!call->spread[i])
        QP_TRY(qp_tensor_allocate_wide(call->backend, &size, planes.type, QP_NO_DTYPE,
                                       &call->spread[i], error));
    out->planes = call->spread[i]->planes;
    if (cut->held_first[i] == part.first)
        return QP_OK;
    cut->held_first[i] = entries == cut->entries ? part.first : -1;
    return qp_layout_read(call->backend, planes, &part, out->planes, error);
}

static qp_status run_by_slabs(map_call *call, qp_map_job job, qp_error *error) {
    const qp_shape *shape = &call->shape;
    slabs cut = {shape->ndim - 1, 1, 0, {-1, -1, -1}};
    while (cut.axis && cut.entry_size * shape->dims[cut.axis] <= call->backend->slab)
        cut.entry_size *= shape->dims[cut.axis--];
    int64_t length = shape->dims[cut.axis];
    cut.entries = qp_min(call->backend->slab / cut.entry_size, length);
    /* Slabs of whole bytes need no shifting. */
    if (cut.entries < length && cut.entries > 8)
        cut.entries &= ~7;
    qp_planes out = job.out;
    for (int64_t first = 0; first < shape->size; first += job.count) {
        int64_t entries = qp_min(cut.entries, length - first / cut.entry_size % length);
        for (int i = 0; i < QP_MAX_OPERANDS; i++)
            if (needs_spreading(call, i))
                QP_TRY(spread_operand(call, i, &cut, first, entries, &job.inputs[i], error));
            else if (!job.inputs[i].repeats)
                job.inputs[i].planes = qp_planes_from(call->job.inputs[i].planes, first);
        job.count = entries * cut.entry_size;
        job.out = qp_planes_from(out, first);
        QP_TRY(call->backend->map(&job, error));
    }
    return QP_OK;
}

static qp_status run(map_call *call, qp_planes out, qp_error *error) {
    call->job.out = out;
    call->job.count = call->shape.size;
    if (!call->shape.size)
        return QP_OK;
    for (int i = 0; i < QP_MAX_OPERANDS; i++)
        if (needs_spreading(call, i))
            return run_by_slabs(call, call->job, error);
    return call->backend->map(&call->job, error);
}

static qp_status results_fit(map_call *call, qp_code_type type, bool *out, qp_error *error) {
    qp_status status = run(call, (qp_planes){.type = type}, error);
    *out = status == QP_OK;
    return status == QP_ERROR_OVERFLOW ? QP_OK : status;
}

/* Finds the width needed by bisection, since the results are kept nowhere. */
static qp_status report_overflow(map_call *call, qp_code_type type, qp_error *error) {
    bool fits;
    QP_TRY(results_fit(call, (qp_code_type){call->job.exact.bits, false}, &fits, error));
    qp_code_type needed = {QP_MAX_BITS + 1, !fits || type.is_signed};
    for (int too_few = 0; needed.bits - too_few > 1;) {
        int bits = (too_few + needed.bits) / 2;
        QP_TRY(results_fit(call, (qp_code_type){bits, needed.is_signed}, &fits, error));
        *(fits ? &needed.bits : &too_few) = bits;
    }
    return qp_fail_misfit(needed, type, error);
}

static qp_status run_and_report(map_call *call, qp_planes out, qp_error *error) {
    qp_status status = run(call, out, error);
    return status == QP_ERROR_OVERFLOW ? report_overflow(call, out.type, error) : status;
}

static qp_status second_operand_has(const map_call *call, qp_operation comparison, bool *out,
                                    qp_error *error) {
    qp_bounds bounds = call->bounds[1];
    *out = call->shape.size &&
           (comparison == QP_LESS ? bounds.low < 0 : bounds.low <= 0 && bounds.high >= 0);
    if (!*out || !call->tensors[1])
        return QP_OK;
    return qp_holds_anywhere(call->backend, comparison, call->job.inputs[1], qp_constant_input(0),
                             call->tensors[1]->shape.size, out, error);
}

static qp_status check_domain(map_call *call, qp_error *error) {
    qp_operation operation = call->job.operation;
    bool found = false;
    if (operation >= QP_DIVIDE && operation <= QP_REMAINDER) {
        QP_TRY(second_operand_has(call, QP_EQUAL, &found, error));
        return found ? QP_FAIL(error, QP_ERROR_ZERO_DIVISION, "division by zero") : QP_OK;
    }
    if (operation == QP_POWER || operation == QP_SHIFT_LEFT || operation == QP_SHIFT_RIGHT)
        QP_TRY(second_operand_has(call, QP_LESS, &found, error));
    if (found)
        return QP_FAIL(error, QP_ERROR_ARGUMENT, "%s is negative",
                       operation == QP_POWER ? "an exponent" : "a shift count");
    return QP_OK;
}

/* These results grow too fast to go by the operands' types. */
static qp_status use_actual_ranges(map_call *call, qp_error *error) {
    bool shifts = call->job.operation == QP_SHIFT_LEFT;
    if (!shifts && call->job.operation != QP_POWER)
        return QP_OK;
    for (int i = 0; i < 2 && (!shifts || call->tensors[1]); i++)
        if (call->tensors[i]) {
            QP_TRY(qp_measure(call->tensors[i], &call->bounds[i], error));
            call->job.inputs[i].planes = qp_trim(call->tensors[i]->planes, call->bounds[i]);
        }
    qp_bounds second = call->bounds[1];
    if (shifts && second.high > LONGEST_SHIFT) {
        if (call->tensors[1])
            QP_TRY(qp_ternary(QP_CLAMP, qp_of(call->tensors[1]), qp_int(0), qp_int(LONGEST_SHIFT),
                              NULL, &call->replaced[1], error));
        set_operand(call, 1, call->tensors[1] ? qp_of(call->replaced[1]) : qp_int(LONGEST_SHIFT));
        second = (qp_bounds){qp_wide_min(second.low, LONGEST_SHIFT), LONGEST_SHIFT};
    }
    /* Only an empty result gets here with negative ones. */
    call->bounds[1] = (qp_bounds){qp_wide_max(second.low, 0), qp_wide_max(second.high, 0)};
    return QP_OK;
}

/* An operand may be the output itself, but no other part of it. */
static qp_status separate_operands(map_call *call, const qp_tensor *into, qp_error *error) {
    for (int i = 0; i < QP_MAX_OPERANDS; i++) {
        const qp_tensor *tensor = call->tensors[i];
        if (!qp_overlaps(tensor, into) || (tensor->planes.offset == into->planes.offset &&
                                           tensor->shape.size == into->shape.size))
            continue;
        QP_TRY(qp_tensor_copy(tensor, &call->replaced[i], error));
        qp_code_type trimmed = call->job.inputs[i].planes.type;
        call->job.inputs[i].planes = call->replaced[i]->planes;
        call->job.inputs[i].planes.type = trimmed;
    }
    return QP_OK;
}

static qp_status read_operands(const qp_mapping *mapping, map_call *call, qp_error *error) {
    const qp_tensor *into = mapping->how.into;
    const qp_shape *first = mapping->shape;
    const qp_tensor *placed = into;
    for (int i = 0; i < qp_arity(mapping->operation); i++) {
        const qp_tensor *tensor = mapping->operands[i].tensor;
        set_operand(call, i, mapping->operands[i]);
        first = first || !tensor ? first : &tensor->shape;
        placed = placed ? placed : tensor;
    }
    if (!(call->backend = mapping->backend))
        QP_TRY(qp_choose_backend(&mapping->how, placed, &call->backend, error));
    call->shape = first ? *first : (qp_shape){.size = 1};
    for (int i = 0; i < QP_MAX_OPERANDS; i++)
        if (call->tensors[i]) {
            QP_TRY(qp_check_device(call->tensors[i], call->backend, error));
            QP_TRY(qp_broadcast_with(&call->shape, &call->tensors[i]->shape, error));
        }
    if (into && !mapping->shape)
        QP_TRY(qp_broadcast_with(&call->shape, &into->shape, error));
    return into ? qp_check_into_shape(into, &call->shape, error) : QP_OK;
}

static qp_status map_into(map_call *call, const qp_mapping *mapping, qp_error *error) {
    qp_tensor *into = mapping->how.into;
    bool is_input = mapping->checks_first;
    for (int i = 0; i < QP_MAX_OPERANDS; i++)
        is_input |= qp_overlaps(mapping->operands[i].tensor, into);
    QP_TRY(separate_operands(call, into, error));
    qp_code_type type = into->planes.type;
    if (is_input && call->job.overflow == QP_CHECK && !qp_code_type_fits(call->job.exact, type)) {
        QP_TRY(run_and_report(call, (qp_planes){.type = type}, error));
        call->job.overflow = QP_WRAP;
    }
    qp_tensor_mark_written(into);
    return run_and_report(call, into->planes, error);
}

qp_status qp_map(const qp_mapping *mapping, qp_tensor **out, qp_error *error) {
    const qp_result *how = &mapping->how;
    QP_SCOPED(map_call_drop)
    map_call call = {.job = {.operation = mapping->operation, .overflow = how->overflow}};
    QP_TRY(read_operands(mapping, &call, error));
    QP_TRY(check_domain(&call, error));
    QP_TRY(use_actual_ranges(&call, error));
    qp_code_type exact = qp_bounds_type(qp_result_bounds(mapping->operation, call.bounds));
    call.job.clamps =
        mapping->operation == QP_POWER && exact.bits > QP_MAX_BITS && how->overflow != QP_WRAP;
    call.job.exact = call.job.clamps ? (qp_code_type){QP_CLAMPED_BITS, true} : exact;
    QP_TEMPORARY(result);
    if (how->into) {
        if (out)
            QP_TRY(qp_tensor_share(how->into, &result, error));
        QP_TRY(map_into(&call, mapping, error));
    } else {
        qp_code_type type =
            how->bits ? (qp_code_type){how->bits, how->is_signed}
                      : (qp_code_type){(int)qp_min(exact.bits, QP_MAX_BITS), exact.is_signed};
        qp_dtype dtype = qp_result_dtype(mapping->operation, mapping->operands);
        QP_TRY(qp_tensor_allocate_wide(call.backend, &call.shape, type,
                                       qp_dtype_holding(type, dtype), &result, error));
        QP_TRY(run_and_report(&call, result->planes, error));
    }
    if (out)
        *out = qp_tensor_take(&result);
    return QP_OK;
}

qp_status qp_check_codes_fit(const qp_tensor *tensor, int64_t first, int64_t count,
                             qp_code_type type, qp_error *error) {
    if (qp_code_type_fits(tensor->planes.type, type))
        return QP_OK;
    qp_tensor codes = qp_borrow_run(tensor, first, count);
    map_call call = {qp_backend_of(tensor), codes.shape,
                     .job = {.operation = QP_CAST, .exact = codes.planes.type}};
    set_operand(&call, 0, qp_of(&codes));
    return run_and_report(&call, (qp_planes){.type = type}, error);
}
