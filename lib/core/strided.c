#include "core/strided.h"

#include "core/parallel.h"

/* Lines are copied side by side in squares, so a transposed array's cache lines are used whole. */
enum { SQUARE_LINES = 64, SQUARE_COLUMNS = 8, TASK_ELEMENTS = 1 << 16 };

qp_array_layout qp_merge_array_axes(const qp_array *array) {
    int64_t row_major_stride = (int64_t)qp_dtype_size(array->dtype);
    qp_array_layout merged = {1, {1}, {row_major_stride}};
    for (int axis = array->ndim - 1; axis >= 0; axis--) {
        int64_t length = array->shape[axis];
        int64_t stride = array->strides ? array->strides[axis] : row_major_stride;
        row_major_stride *= length;
        int last = merged.ndim - 1;
        if (length == 1)
            continue;
        if (stride == merged.dims[last] * merged.strides[last]) {
            merged.dims[last] *= length;
            continue;
        }
        int slot = merged.dims[last] == 1 ? last : merged.ndim++;
        merged.dims[slot] = length;
        merged.strides[slot] = stride;
    }
    return merged;
}

bool qp_array_is_plain(const qp_array *array) {
    qp_array_layout merged = qp_merge_array_axes(array);
    size_t size = qp_dtype_size(array->dtype);
    return merged.ndim == 1 && merged.strides[0] == (int64_t)size &&
           (size == 1 || !array->big_endian) && (uintptr_t)array->data % size == 0;
}

typedef struct {
    const qp_array *array;
    qp_array_layout layout;
    int64_t first;
    char *out;
} copy_job;

QP_INLINE void copy_run(const char *from, int64_t stride, int64_t count, size_t size, bool swap,
                        char *to) {
    for (int64_t i = 0; i < count; i++) {
        uint64_t element = 0;
        memcpy(&element, from + i * stride, size);
        if (swap)
            element = __builtin_bswap64(element) >> (64 - 8 * size);
        memcpy(to + i * size, &element, size);
    }
}

QP_INLINE void copy_lines(const char *const *lines, int line_count, int64_t length, int64_t stride,
                          size_t size, bool swap, char *out) {
    int64_t done = 0;
    if (llabs(stride) >= 64)
        for (; done + SQUARE_COLUMNS <= length; done += SQUARE_COLUMNS)
            for (int line = 0; line < line_count; line++)
                copy_run(lines[line] + done * stride, stride, SQUARE_COLUMNS, size, swap,
                         out + (line * length + done) * size);
    for (int line = 0; line < line_count && done < length; line++) {
        char *to = out + (line * length + done) * size;
        if (stride == (int64_t)size && !swap)
            memcpy(to, lines[line], length * size);
        else
            copy_run(lines[line] + done * stride, stride, length - done, size, swap, to);
    }
}

QP_INLINE void copy_range(const copy_job *job, int64_t begin, int64_t end, size_t size, bool swap) {
    int64_t line_length = job->layout.dims[0];
    while (begin < end) {
        int64_t length = qp_min(line_length - (job->first + begin) % line_length, end - begin);
        int count = length < line_length ? 1 : (int)qp_min(SQUARE_LINES, (end - begin) / length);
        const char *lines[SQUARE_LINES];
        for (int line = 0; line < count; line++)
            lines[line] = (const char *)job->array->data +
                          qp_element_offset(&job->layout, job->first + begin + line * length);
        copy_lines(lines, count, length, job->layout.strides[0], size, swap,
                   job->out + begin * size);
        begin += count * length;
    }
}

QP_INLINE void copy_sized(const copy_job *job, int64_t begin, int64_t end, size_t size) {
    if (size > 1 && job->array->big_endian)
        copy_range(job, begin, end, size, true);
    else
        copy_range(job, begin, end, size, false);
}

static void copy_task(void *context, int64_t begin, int64_t end) {
    const copy_job *job = context;
    size_t size = qp_dtype_size(job->array->dtype);
    if (size == 1)
        copy_sized(job, begin, end, 1);
    else if (size == 2)
        copy_sized(job, begin, end, 2);
    else if (size == 4)
        copy_sized(job, begin, end, 4);
    else
        copy_sized(job, begin, end, 8);
}

void qp_copy_strided(const qp_array *array, int64_t first, int64_t count, void *out) {
    copy_job job = {array, qp_merge_array_axes(array), first, out};
    int64_t square = job.layout.ndim > 1 ? qp_min(job.layout.dims[0], 1 << 16) * SQUARE_LINES : 0;
    qp_parallel_for(count, qp_max(TASK_ELEMENTS, square), copy_task, &job);
}
