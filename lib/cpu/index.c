/* Gather and scatter. Long entries move as runs of bits. Single elements move through an unpacked
 * window of the table if it is small and much used, and otherwise bit by bit. */
#include "cpu/bit_runs.h"

enum {
    SHORTEST_RUN = 16,
    WINDOW = 1 << 16,
    /* A window pays if at least one element in this many is used. */
    SPARSEST_WINDOW = 16,
    INDEX_TASK_ELEMENTS = 1 << 15,
    /* In bits of all the planes. */
    RUN_TASK_WORK = 1 << 21,
    RUN_OVERHEAD = 1024,
    PREFETCH_AHEAD = 4,
    SCATTER_AHEAD = 32,
    /* The part of a table that one thread can keep in the last-level cache. */
    SCATTERED_BITS = 1 << 26
};

static bool moves_runs(const qp_index_job *job) {
    return !job->per_element && job->lines.inner >= SHORTEST_RUN;
}

/* Where in the table some items are, less `origin`. With a `unit` of `inner`, each is an element;
 * with a unit of 1, a whole entry. The places have `size` bytes. */
QP_INLINE void locate_sized(const qp_index_job *job, int64_t first, int count, int64_t unit,
                            int64_t origin, char *out, size_t size) {
    CACHE_ALIGNED uint64_t shared[LANE_TILE + 2];
    int64_t per_outer = job->count * unit, table_step = job->lines.length * unit;
    int64_t within = first % per_outer, start = first / per_outer * table_step - origin;
    if (job->per_element)
        cpu_unpack_tile(qp_planes_from(job->indices, first), count, size, out);
    /* Shared indices are unpacked once if they all fit, and otherwise for each stretch. */
    bool holds_all = !job->per_element && job->count <= LANE_TILE && count > per_outer;
    if (holds_all)
        cpu_unpack_tile(job->indices, (int)job->count, size, shared);
    for (int length; count;
         count -= length, out += length * size, within = 0, start += table_step) {
        length = (int)qp_min(count, per_outer - within);
        int64_t entry = within ? within / unit : 0, column = within ? within % unit : 0;
        const char *indices = job->per_element ? out : (char *)shared + holds_all * entry * size;
        if (!job->per_element && !holds_all)
            cpu_unpack_tile(qp_planes_from(job->indices, entry),
                            (int)qp_divide_up(column + length, unit), size, shared);
        for (int i = 0; unit == 1 && i < length; i++)
            store_element(out, i, size, start + load_element(indices, i, size));
        for (int done = 0, stretch, e = 0; unit > 1 && done < length; done += stretch, e++) {
            stretch = (int)qp_min(unit - column, length - done);
            for (int i = done; i < done + stretch; i++)
                store_element(out, i, size,
                              start + load_element(indices, job->per_element ? i : e, size) * unit +
                                  column + (i - done));
            column = 0;
        }
    }
}

static void locate(const qp_index_job *job, int64_t first, int count, int64_t unit, int64_t origin,
                   void *out, size_t size) {
    if (size == 4)
        locate_sized(job, first, count, unit, origin, out, 4);
    else
        locate_sized(job, first, count, unit, origin, out, 8);
}

QP_INLINE void move_runs(const qp_index_job *job, int64_t begin, int64_t end, bool scatters) {
    CACHE_ALIGNED uint64_t entries[LANE_TILE];
    int64_t inner = job->lines.inner;
    for (int64_t first = begin; first < end; first += LANE_TILE) {
        int count = (int)qp_min(LANE_TILE, end - first);
        locate(job, first, count, 1, 0, entries, sizeof *entries);
        for (int i = 0; i < count; i++) {
            // NOLINTNEXTLINE(clang-analyzer-core.*): locate has filled them
            qp_planes entry = qp_planes_from(job->table, (int64_t)entries[i] * inner);
            qp_planes item = qp_planes_from(job->items, (first + i) * inner);
            int64_t ahead =
                job->table.offset + (int64_t)entries[qp_min(i + PREFETCH_AHEAD, count - 1)] * inner;
            for (int p = 0; p < entry.type.bits; p++)
                __builtin_prefetch(plane_at(entry, p) + (ahead >> 3));
            if (scatters) {
                bool is_last = (int64_t)entries[i] == job->lines.outer * job->lines.length - 1;
                copy_run(item, 1, entry, inner,
                         (entries[i] ? 0 : SHARED_HEAD) | (is_last ? SHARED_TAIL : 0));
            } else {
                copy_run(entry, 1, item, inner, ends_of_task(first + i, begin, end));
            }
        }
    }
}

static void gather_runs_task(void *context, int64_t begin, int64_t end) {
    move_runs(context, begin, end, false);
}

static qp_planes byte_of(qp_planes planes, int lowest) {
    planes = qp_planes_select(planes, lowest, (int)qp_min(planes.type.bits - lowest, 8));
    planes.type.is_signed = false;
    return planes;
}

/* The `outer` slices of the table in a window, or 0 if windows would not pay. */
static int64_t slices_per_window(const qp_index_job *job) {
    if (job->count * SPARSEST_WINDOW < job->lines.length)
        return 0;
    int64_t slice = job->lines.length * job->lines.inner;
    return slice > WINDOW ? 0 : qp_max(1, 4 * LANE_TILE / slice);
}

static void unpack_shared(qp_planes codes, int begin, int end, uint8_t *out) {
    for (int i = begin; i < end; i++) {
        int64_t place = codes.offset + i;
        out[i] = 0;
        for (int p = 0; p < codes.type.bits; p++) {
            uint8_t byte = __atomic_load_n(plane_at(codes, p) + place / 8, __ATOMIC_RELAXED);
            out[i] |= (byte >> (7 - place % 8) & 1) << p;
        }
    }
}

/* A vector load at either end would reach bytes that another thread is writing. */
static void unpack_between_writers(qp_planes codes, int count, uint8_t *out) {
    int head = (int)qp_min(-codes.offset & 7, count), whole = (count - head) & ~7;
    whole = whole < VECTOR_BYTES ? 0 : whole;
    unpack_shared(codes, 0, head, out);
    cpu_unpack_bytes(qp_planes_from(codes, head), whole, out + head);
    unpack_shared(codes, head + whole, count, out);
}

/* The items from `begin` to `end`, which lie in one window. A scatter has all of its items. */
QP_INLINE void move_by_window(const qp_index_job *job, int64_t begin, int64_t end, bool scatters) {
    CACHE_ALIGNED uint8_t window[WINDOW], bytes[LANE_TILE];
    CACHE_ALIGNED uint32_t places[LANE_TILE];
    int64_t inner = job->lines.inner, per_outer = job->count * inner;
    int64_t slice = job->lines.length * inner, origin = begin / per_outer * slice;
    int size = (int)(qp_divide_up(end, per_outer) * slice - origin);
    for (int lowest = 0; lowest < job->table.type.bits; lowest += 8) {
        qp_planes table = qp_planes_from(byte_of(job->table, lowest), origin);
        if (scatters)
            unpack_between_writers(table, size, window);
        else
            cpu_unpack_bytes(table, size, window);
        for (int64_t first = begin; first < end; first += LANE_TILE) {
            int count = (int)qp_min(LANE_TILE, end - first);
            qp_planes items = qp_planes_from(byte_of(job->items, lowest), first);
            locate(job, first, count, inner, origin, places, sizeof *places);
            if (scatters)
                cpu_unpack_bytes(items, count, bytes);
#pragma GCC unroll 8
            for (int i = 0; i < count; i++)
                if (scatters)
                    window[places[i]] = bytes[i];
                else
                    bytes[i] = window[places[i]];
            if (!scatters)
                cpu_pack_bytes(bytes, count, items);
        }
        if (scatters)
            cpu_pack_bytes(window, size, table);
    }
}

static void gather_windows_task(void *context, int64_t begin, int64_t end) {
    const qp_index_job *job = context;
    int64_t per_window = slices_per_window(job) * job->count * job->lines.inner;
    QP_ASSUME(per_window > 0);
    for (int64_t stop; begin < end; begin = stop) {
        stop = qp_min(end, (begin / per_window + 1) * per_window);
        move_by_window(job, begin, stop, false);
    }
}

static void scatter_window_task(void *context, int64_t begin, int64_t end) {
    move_by_window(context, begin, end, true);
}

/* Only the loads are done one by one. The bits are then picked from whole vectors of bytes. */
static void fetch_plane(const uint8_t *restrict plane, const uint64_t *restrict byte_places,
                        const uint8_t *restrict masks, int count, uint8_t weight,
                        uint8_t *restrict codes) {
    CACHE_ALIGNED uint8_t bytes[LANE_TILE];
#pragma GCC unroll 8
    for (int i = 0; i < count; i++) {
        const uint8_t *byte = plane + byte_places[i];
        /* Keeps compilers from assembling vectors a byte at a time. */
        ((volatile uint8_t *)bytes)[i] = *byte;
    }
    for (int i = 0; i < count; i++)
        codes[i] |= bytes[i] & masks[i] ? weight : 0;
}

/* Finds the bytes of some items in a plane, and each one's bit. */
static void locate_bits(const qp_index_job *job, int64_t first, int count,
                        uint64_t *restrict places, uint8_t *restrict masks) {
    qp_lines lines = job->lines;
    CACHE_ALIGNED uint32_t narrow[LANE_TILE];
    bool is_narrow = job->table.offset + lines.outer * lines.length * lines.inner <= UINT32_MAX;
    locate(job, first, count, lines.inner, -job->table.offset, is_narrow ? (void *)narrow : places,
           is_narrow ? 4 : 8);
    for (int i = 0; is_narrow && i < count; i++) {
        masks[i] = 0x80U >> (narrow[i] & 7);
        places[i] = narrow[i] >> 3;
    }
    for (int i = 0; !is_narrow && i < count; i++) {
        masks[i] = UINT64_C(0x80) >> (places[i] & 7);
        places[i] >>= 3;
    }
}

static void gather_bits_task(void *context, int64_t begin, int64_t end) {
    const qp_index_job *job = context;
    CACHE_ALIGNED uint64_t places[LANE_TILE];
    CACHE_ALIGNED uint8_t masks[LANE_TILE], codes[LANE_TILE];
    for (int64_t first = begin; first < end; first += LANE_TILE) {
        int count = (int)qp_min(LANE_TILE, end - first);
        locate_bits(job, first, count, places, masks);
        for (int lowest = 0; lowest < job->table.type.bits; lowest += 8) {
            qp_planes table = byte_of(job->table, lowest);
            memset(codes, 0, count);
            for (int p = 0; p < table.type.bits; p++)
                fetch_plane(plane_at(table, p), places, masks, count, 1 << p, codes);
            cpu_pack_bytes(codes, count, qp_planes_from(byte_of(job->items, lowest), first));
        }
    }
}

static void scatter_bits(const qp_index_job *job) {
    CACHE_ALIGNED uint64_t places[LANE_TILE + SCATTER_AHEAD];
    CACHE_ALIGNED uint8_t masks[LANE_TILE], bits[LANE_TILE];
    qp_lines lines = job->lines;
    int64_t total = lines.outer * job->count * lines.inner;
    /* The bytes that the table has to itself. */
    uint64_t own_first = qp_divide_up(job->table.offset, 8);
    int64_t own_end = (job->table.offset + lines.outer * lines.length * lines.inner) / 8;
    uint64_t own_count = qp_max(own_end - (int64_t)own_first, 0);
    bool shares_bytes = (int64_t)own_count * 8 < lines.outer * lines.length * lines.inner;
    for (int64_t first = 0; first < total; first += LANE_TILE) {
        int count = (int)qp_min(LANE_TILE, total - first);
        locate_bits(job, first, count, places, masks);
        memset(places + count, 0, SCATTER_AHEAD * sizeof *places);
        uint64_t outside = 0;
        for (int i = 0; shares_bytes && i < count; i++)
            outside |= places[i] - own_first >= own_count;
        for (int p = 0; p < job->table.type.bits; p++) {
            qp_planes items = qp_planes_from(qp_planes_select(job->items, p, 1), first);
            items.type.is_signed = true;
            cpu_unpack_bytes(items, count, bits);
            uint8_t *plane = plane_at(job->table, p);
            for (int i = 0; outside && i < count; i++)
                merge_byte(plane + places[i], bits[i], masks[i],
                           places[i] - own_first >= own_count);
            int plain_count = outside ? 0 : count;
#pragma GCC unroll 4
            for (int i = 0; i < plain_count; i++) {
                __builtin_prefetch(plane + places[i + SCATTER_AHEAD], 1);
                merge_byte(plane + places[i], bits[i], masks[i], false);
            }
        }
    }
}

/* Each thread takes some of the planes, so that equal indices are still written in order. */
static void scatter_planes_task(void *context, int64_t begin, int64_t end) {
    qp_index_job job = *(const qp_index_job *)context;
    job.table = qp_planes_select(job.table, (int)begin, (int)(end - begin));
    job.items = qp_planes_select(job.items, (int)begin, (int)(end - begin));
    if (moves_runs(&job))
        move_runs(&job, 0, job.lines.outer * job.count, true);
    else
        scatter_bits(&job);
}

qp_status cpu_gather(const qp_index_job *job, qp_error *error) {
    (void)error;
    int64_t entries = job->lines.outer * job->count, inner = job->lines.inner;
    if (moves_runs(job)) {
        int64_t least = qp_divide_up(RUN_TASK_WORK, (inner + RUN_OVERHEAD) * job->table.type.bits);
        qp_parallel_for(entries, long_run(entries, least), gather_runs_task, (void *)job);
    } else {
        qp_parallel_for(entries * inner, long_run(entries * inner, INDEX_TASK_ELEMENTS),
                        slices_per_window(job) ? gather_windows_task : gather_bits_task,
                        (void *)job);
    }
    return QP_OK;
}

qp_status cpu_scatter(const qp_index_job *job, qp_error *error) {
    (void)error;
    int64_t per_outer = job->count * job->lines.inner, total = job->lines.outer * per_outer;
    int bits = job->table.type.bits;
    int64_t table_size = job->lines.outer * job->lines.length * job->lines.inner;
    int64_t planes_at_once =
        qp_min(qp_divide_up(bits, qp_thread_count()), qp_divide_up(SCATTERED_BITS, table_size));
    if (!moves_runs(job) && slices_per_window(job))
        qp_parallel_for(total, slices_per_window(job) * per_outer, scatter_window_task,
                        (void *)job);
    else
        qp_parallel_for(bits, total < INDEX_TASK_ELEMENTS ? bits : planes_at_once,
                        scatter_planes_task, (void *)job);
    return QP_OK;
}
