/* Planes to planes, at any two bit offsets. */
#include "cpu/cpu.h"

/* Goes through a tile of bytes, eight planes at a time. `from` has all of `to`'s planes or none. */
static void copy_through_bytes(qp_planes from, int64_t begin, int64_t end, qp_planes to) {
    CACHE_ALIGNED uint8_t bytes[TILE];
    for (int64_t first = begin; first < end; first += TILE) {
        int count = (int)qp_min(TILE, end - first);
        for (int lowest = 0; lowest < to.type.bits; lowest += 8) {
            int planes = (int)qp_min(to.type.bits - lowest, 8);
            if (from.type.bits)
                cpu_unpack_bytes(qp_planes_from(qp_planes_select(from, lowest, planes), first),
                                 count, bytes);
            else
                memset(bytes, 0, count);
            cpu_pack_tile(bytes, 1, count,
                          qp_planes_from(qp_planes_select(to, lowest, planes), first));
        }
    }
}

static void copy_range(qp_planes from, int64_t begin, int64_t end, qp_planes to) {
    if (!from.type.bits || (from.offset - to.offset) % 8 == 0) {
        int64_t aligned = qp_min(begin + (-(to.offset + begin) & 7), end);
        int64_t nbytes = (end - aligned) / 8;
        copy_through_bytes(from, begin, aligned, to);
        for (int p = 0; p < to.type.bits; p++) {
            uint8_t *target = to.base + p * to.stride + (to.offset + aligned) / 8;
            if (from.type.bits)
                memcpy(target, from.base + p * from.stride + (from.offset + aligned) / 8, nbytes);
            else
                memset(target, 0, nbytes);
        }
        begin = aligned + nbytes * 8;
    }
    copy_through_bytes(from, begin, end, to);
}

typedef struct {
    qp_planes from, to;
} copy_job;

static void copy_task(void *context, int64_t begin, int64_t end) {
    const copy_job *job = context;
    int shared = (int)qp_min(job->from.type.bits, job->to.type.bits);
    copy_range(job->from, begin, end, qp_planes_select(job->to, 0, shared));
    copy_range((qp_planes){0}, begin, end,
               qp_planes_select(job->to, shared, job->to.type.bits - shared));
}

void cpu_copy_bits(qp_planes from, int64_t count, qp_planes to) {
    copy_job job = {from, to};
    qp_parallel_for(count, INT64_C(4) * TASK_ELEMENTS, copy_task, &job);
}
