/* Decoding nested parameters takes about as long as the product itself. So the first product joins
 * each group's into one word, and leaves them with the scales for the later ones. */
#include "cpu/linear.h"

/* What the words were made from, beside the storage that holds them. */
typedef struct {
    uint64_t levels_serial, bias_serial;
    const uint8_t *scale_base, *bias_base;
    int64_t scale_offset, bias_offset, bits, count;
} origin;

typedef struct {
    const qp_tensor *scale, *bias;
    uint32_t *words;
} joining;

static void join_task(void *context, int64_t begin, int64_t end) {
    const joining *job = context;
    CACHE_ALIGNED uint8_t scales[TILE], biases[TILE] = {0};
    cpu_unpack_bytes(qp_planes_from(job->scale->planes, begin), end - begin, scales);
    if (job->bias)
        cpu_unpack_bytes(qp_planes_from(job->bias->planes, begin), end - begin, biases);
    const float *levels = job->scale->levels.data;
    for (int64_t i = 0; i < end - begin; i++)
        job->words[begin + i] = bits_of_float(levels[scales[i]]) | biases[i];
}

static bool can_join(const qp_tensor *weights) {
    const qp_tensor *scale = weights->params[QP_SCALE].nested,
                    *bias = weights->params[QP_BIAS].nested;
    if (!scale || !holds_plain_bytes(scale) || !scale->level_count || scale->storage->rewritten ||
        weights->params[QP_BIAS].array.storage ||
        (bias && (!holds_plain_bytes(bias) || bias->level_count || bias->storage->rewritten)))
        return false;
    uint32_t used = 0;
    for (int64_t i = 0; i < scale->level_count; i++)
        used |= bits_of_float(((const float *)scale->levels.data)[i]);
    return !(used & QP_SPARE_SCALE_BITS);
}

const uint32_t *cpu_joined_parameters(const qp_tensor *weights) {
    if (!can_join(weights))
        return NULL;
    joining job = {weights->params[QP_SCALE].nested, weights->params[QP_BIAS].nested, NULL};
    qp_planes scales = job.scale->planes, biases = job.bias ? job.bias->planes : (qp_planes){0};
    origin wanted = {job.scale->levels.storage->serial,
                     job.bias ? job.bias->storage->serial : 0,
                     scales.base,
                     biases.base,
                     scales.offset,
                     biases.offset,
                     scales.type.bits * QP_MAX_BITS + biases.type.bits,
                     job.scale->shape.size};
    qp_storage *held = job.scale->storage->derived;
    if (!held) {
        qp_storage *made;
        if (qp_storage_new(qp_backend_of(weights), sizeof wanted + wanted.count * sizeof *job.words,
                           &made, NULL) != QP_OK)
            return NULL;
        job.words = mempcpy(made->bytes, &wanted, sizeof wanted);
        qp_parallel_for(wanted.count, TILE, join_task, &job);
        if (atomic_compare_exchange_strong(&job.scale->storage->derived, &held, made))
            held = made;
        else
            qp_storage_release(made);
    }
    return memcmp(held->bytes, &wanted, sizeof wanted)
               ? NULL
               : (const uint32_t *)(held->bytes + sizeof wanted);
}
