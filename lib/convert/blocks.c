#include "convert/blocks.h"

#include "core/backend.h"
#include "core/memory.h"
#include "core/parallel.h"
#include "ops/quantizer.h"

#include <qplanes/codec.h>

enum { TASK_ELEMENTS = 1 << 16, HALF_SIGN = 0x8000, HALF_EXPONENT = 0x7c00 };

/* All of a block's parameters come equally often. */
static int group_size(const qp_block_tensor *form) {
    const qp_block_parameter *scale = &form->params[QP_SCALE];
    return scale->nested ? form->count / scale->nested->count : scale->is_half ? form->count : 0;
}

static void list_levels(const qp_block_tensor *form, float *levels) {
    for (int code = 0; code < 1 << form->bits; code++)
        levels[code] = form->level(code);
}

static qp_status allocate(const qp_block_tensor *form, const qp_shape *shape, qp_spill *spill,
                          qp_tensor **out, qp_error *error) {
    const qp_backend *cpu = qp_cpu_backend();
    QP_TRY(qp_tensor_allocate_in(spill, cpu, shape, (qp_code_type){form->bits, form->is_signed},
                                 QP_FLOAT32, out, error));
    qp_tensor *tensor = *out;
    tensor->params[QP_BIAS].scalar = form->bias;
    if (group_size(form))
        tensor->groups = qp_grouping_of(shape, qp_default_group_axis(shape), group_size(form));
    qp_shape groups = qp_shape_of_matrix(tensor->groups.shape[0], tensor->groups.shape[1]);
    for (qp_role role = 0; role < QP_ROLE_END; role++) {
        qp_parameter *parameter = &tensor->params[role];
        if (form->params[role].nested)
            QP_TRY(allocate(form->params[role].nested, &groups, spill, &parameter->nested, error));
        else if (form->params[role].is_half)
            QP_TRY(qp_floats_allocate_in(spill, &parameter->array, cpu, QP_FLOAT16, groups.size,
                                         error));
    }
    if (!form->level)
        return QP_OK;
    float levels[1 << QP_MAX_LEVEL_BITS];
    list_levels(form, levels);
    return qp_give_levels(tensor, levels, QP_FLOAT32, error);
}

qp_status qp_blocks_allocate(const qp_block_layout *layout, const qp_shape *shape, qp_spill *spill,
                             qp_tensor **out, qp_error *error) {
    QP_TEMPORARY(tensor);
    QP_TRY(allocate(&layout->tensor, shape, spill, &tensor, error));
    *out = qp_tensor_take(&tensor);
    return QP_OK;
}

static bool has_levels(const qp_block_tensor *form, const qp_tensor *tensor) {
    if (!form->level || tensor->levels.dtype != QP_FLOAT32)
        return !form->level && !tensor->level_count;
    float levels[1 << QP_MAX_LEVEL_BITS];
    list_levels(form, levels);
    return memcmp((const void *)levels, tensor->levels.data, sizeof *levels << form->bits) == 0;
}

static bool has_form(const qp_block_tensor *form, const qp_tensor *tensor) {
    bool same = tensor->planes.type.bits == form->bits &&
                tensor->planes.type.is_signed == form->is_signed && !tensor->dropped &&
                tensor->groups.size == group_size(form) && has_levels(form, tensor);
    for (qp_role role = 0; same && role < QP_ROLE_END; role++) {
        const qp_block_parameter *wanted = &form->params[role];
        const qp_parameter *own = &tensor->params[role];
        double scalar = role == QP_BIAS ? form->bias : qp_default_parameter(role).scalar;
        same = wanted->nested    ? own->nested && has_form(wanted->nested, own->nested)
               : wanted->is_half ? own->array.dtype == QP_FLOAT16
                                 : !qp_is_per_group(own) && own->scalar == scalar;
    }
    return same;
}

/* A run of blocks, on its way to or from a tensor. */
typedef struct {
    uint8_t *blocks;
    int64_t block_bytes, first, count;
    bool writes;
    const qp_block_tensor *form;
    uint8_t *codes;
} move_job;

QP_INLINE void move_field(qp_bit_field field, uint8_t *restrict block, uint8_t *restrict codes,
                          bool writes) {
    uint8_t mask = (1 << field.width) - 1, *bytes = block + field.byte;
    codes += field.first;
    for (int done = 0; done < field.count; bytes += field.run)
        for (int layer = 0; layer < field.per_byte; layer++, done += field.run) {
            int shift = field.shift + layer * field.width;
            for (int i = 0; i < field.run; i++)
                if (writes)
                    bytes[i] |= (codes[done + i] >> field.to_bit & mask) << shift;
                else
                    codes[done + i] |= (bytes[i] >> shift & mask) << field.to_bit;
        }
}

static void move_codes(void *context, int64_t begin, int64_t end) {
    const move_job *job = context;
    const qp_block_tensor *form = job->form;
    for (int64_t at = begin; at < end; at++)
        for (size_t i = 0; i < QP_COUNT(form->fields); i++) {
            uint8_t *block = job->blocks + at * job->block_bytes;
            if (job->writes)
                move_field(form->fields[i], block, job->codes + at * form->count, true);
            else
                move_field(form->fields[i], block, job->codes + at * form->count, false);
        }
}

static qp_status move_halves(const move_job *job, qp_block_parameter where, uint16_t *halves,
                             qp_error *error) {
    uint16_t flip = where.negated ? HALF_SIGN : 0;
    for (int64_t i = 0; i < job->count; i++) {
        uint8_t *stored = job->blocks + i * job->block_bytes + where.byte;
        uint16_t *half = &halves[job->first + i];
        if (job->writes)
            memcpy(stored, &(uint16_t){*half ^ flip}, sizeof *half);
        else
            *half = (stored[0] | stored[1] << 8) ^ flip;
        if ((*half & HALF_EXPONENT) == HALF_EXPONENT)
            return QP_FAIL(error, QP_ERROR_FORMAT, "a block's scale is NaN or infinite");
    }
    return QP_OK;
}

static qp_status move(move_job job, const qp_block_tensor *form, const qp_tensor *tensor,
                      qp_error *error) {
    qp_shape shape = qp_shape_of_vector(job.count * form->count);
    qp_tensor run = qp_borrow(tensor, job.first * form->count, &shape);
    qp_dtype dtype = form->is_signed ? QP_INT8 : QP_UINT8;
    job.form = form;
    if (job.writes)
        QP_TRY(qp_unpack(&run, 0, shape.size, dtype, job.codes, error));
    else
        memset(job.codes, 0, shape.size);
    qp_parallel_for(job.count, TASK_ELEMENTS / form->count, move_codes, &job);
    for (int64_t i = 0; form->overflows_from && i < shape.size; i++)
        if (job.codes[i] >= form->overflows_from)
            return QP_FAIL(error, QP_ERROR_FORMAT, "a block's scale is too large for float32");
    if (!job.writes)
        QP_TRY(qp_pack_into(&(qp_array){job.codes, dtype, 1, shape.dims, NULL, false, NULL}, &run,
                            error));
    for (qp_role role = 0; role < QP_ROLE_END; role++)
        if (form->params[role].nested)
            QP_TRY(move(job, form->params[role].nested, tensor->params[role].nested, error));
        else if (form->params[role].is_half)
            QP_TRY(move_halves(&job, form->params[role], tensor->params[role].array.data, error));
    return QP_OK;
}

static qp_status move_blocks(const qp_block_layout *layout, void *blocks, bool writes,
                             const qp_tensor *tensor, int64_t first, int64_t count,
                             qp_error *error) {
    QP_SCOPED(qp_drop_memory) uint8_t *codes = qp_allocate(count);
    if (!codes)
        return QP_FAIL_MEMORY(error);
    int64_t each = layout->tensor.count;
    move_job job = {blocks, layout->nbytes, first / each, count / each, writes, NULL, codes};
    return move(job, &layout->tensor, tensor, error);
}

qp_status qp_blocks_read(const qp_block_layout *layout, const void *blocks, int64_t first,
                         int64_t count, qp_tensor *tensor, qp_error *error) {
    return move_blocks(layout, (void *)blocks, false, tensor, first, count, error);
}

qp_status qp_blocks_write(const qp_block_layout *layout, const qp_tensor *tensor, int64_t first,
                          int64_t count, void *blocks, qp_error *error) {
    if (!has_form(&layout->tensor, tensor))
        return QP_FAIL(error, QP_ERROR_ARGUMENT, "it no longer has the form of %s", layout->name);
    memset(blocks, 0, qp_blocks_nbytes(layout, count));
    return move_blocks(layout, blocks, true, tensor, first, count, error);
}
