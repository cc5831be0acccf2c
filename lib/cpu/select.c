/* The elements that a mask picks, 64 at a time. */
#include "cpu/bit_runs.h"
#include "kernels/vector_bits.h"

enum { MASK_WORDS = 128, MASK_TILE = 64 * MASK_WORDS, MOST_PIECES = 256, LEAST_PIECE = 1 << 16 };

typedef struct {
    const qp_select_job *job;
    int64_t piece;
    int passes, pass; /* pieces take turns */
    int64_t chosen_before[MOST_PIECES + 1];
} select_plan;

typedef struct {
    int words;
    bit_picker pickers[MASK_WORDS];
    int starts[MASK_WORDS + 1]; /* among the tile's chosen elements */
} mask_tile;

static void read_mask(qp_planes mask, int count, mask_tile *tile) {
    tile->words = (int)qp_divide_up(count, 64);
    tile->starts[0] = 0;
    for (int w = 0; w < tile->words; w++) {
        uint64_t bits = load_bits(mask.base, mask.offset + 64 * w) & first_bits(count - 64 * w);
        tile->pickers[w] = picker_of(bits);
        tile->starts[w + 1] = tile->starts[w] + __builtin_popcountll(bits);
    }
}

static void compress_plane(const mask_tile *tile, const uint8_t *plane, int64_t at, uint64_t *out) {
    uint64_t held = 0;
    for (int w = 0; w < tile->words; w++) {
        unsigned start = tile->starts[w], end = tile->starts[w + 1];
        uint64_t bits = pick_bits(&tile->pickers[w], load_bits(plane, at + 64 * w))
                        << ((start - end) & 63);
        held |= bits >> (start & 63);
        out[start / 64] = __builtin_bswap64(held);
        held = end / 64 == start / 64 ? held : bits << 1 << (~start & 63);
    }
    out[tile->starts[tile->words] / 64] = __builtin_bswap64(held);
}

static void deposit_plane(const mask_tile *tile, const uint8_t *chosen, int64_t chosen_at,
                          const uint8_t *plane, int64_t at, uint64_t *out) {
    for (int w = 0; w < tile->words; w++) {
        const bit_picker *picker = &tile->pickers[w];
        uint64_t bits = load_bits(chosen, chosen_at + tile->starts[w]) >>
                        ((unsigned)(tile->starts[w] - tile->starts[w + 1]) & 63);
        out[w] = __builtin_bswap64((load_bits(plane, at + 64 * w) & ~picker->mask) |
                                   place_bits(picker, bits));
    }
}

static void move_tile(const qp_select_job *job, const mask_tile *tile, qp_planes all, int count,
                      qp_planes chosen) {
    CACHE_ALIGNED uint64_t words[MASK_WORDS + 2 * VECTOR_BYTES / 8];
    qp_planes moved = planes_in(words, 0, all.type);
    for (int p = 0; p < all.type.bits; p++)
        if (job->selection == QP_COMPRESS) {
            compress_plane(tile, plane_at(all, p), all.offset, words);
            copy_run(moved, 1, qp_planes_select(chosen, p, 1), tile->starts[tile->words],
                     SHARED_ENDS);
        } else {
            deposit_plane(tile, plane_at(chosen, p), chosen.offset, plane_at(all, p), all.offset,
                          words);
            copy_run(moved, 1, qp_planes_select(all, p, 1), count, SHARED_ENDS);
        }
}

static void move_piece(const qp_select_job *job, int64_t begin, int64_t end, qp_planes chosen) {
    mask_tile tile;
    for (int64_t first = begin; first < end; first += MASK_TILE) {
        int count = (int)qp_min(MASK_TILE, end - first);
        read_mask(qp_planes_from(job->mask, first), count, &tile);
        if (tile.starts[tile.words])
            move_tile(job, &tile, qp_planes_from(job->all, first), count, chosen);
        chosen.offset += tile.starts[tile.words];
    }
}

QP_INLINE void locate_piece(qp_planes mask, int64_t begin, int64_t end, qp_planes out,
                            size_t size) {
    CACHE_ALIGNED uint64_t places[TILE];
    int held = 0;
    for (int64_t first = begin; first < end; first += 64) {
        uint64_t bits = load_bits(mask.base, mask.offset + first) & first_bits(end - first);
        held += __builtin_popcountll(bits);
        for (int64_t place = held; bits; bits &= bits - 1)
            store_element(places, --place, size, first + 63 - __builtin_ctzll(bits));
        if (held >= TILE - 64 || first + 64 >= end) {
            cpu_pack_tile(places, size, held, out);
            out.offset += held;
            held = 0;
        }
    }
}

static void count_task(void *context, int64_t begin, int64_t end) {
    select_plan *plan = context;
    qp_planes mask = plan->job->mask;
    plan->chosen_before[begin / plan->piece + 1] =
        count_ones_in(mask.base, mask.offset + begin, end - begin);
}

static void select_task(void *context, int64_t begin, int64_t end) {
    const select_plan *plan = context;
    const qp_select_job *job = plan->job;
    if (begin / plan->piece % plan->passes != plan->pass)
        return;
    qp_planes chosen = qp_planes_from(job->chosen, plan->chosen_before[begin / plan->piece]);
    if (job->selection == QP_LOCATE && chosen.type.bits <= 32)
        locate_piece(job->mask, begin, end, chosen, 4);
    else if (job->selection == QP_LOCATE)
        locate_piece(job->mask, begin, end, chosen, 8);
    else
        move_piece(job, begin, end, chosen);
}

qp_status cpu_select(const qp_select_job *job, qp_error *error) {
    (void)error;
    select_plan plan;
    plan.job = job;
    plan.piece = qp_round_up(qp_max(LEAST_PIECE, job->count / MOST_PIECES + 1), MASK_TILE);
    plan.chosen_before[0] = 0;
    qp_parallel_for(job->count, plan.piece, count_task, &plan);
    for (int i = 1; i * plan.piece < job->count; i++)
        plan.chosen_before[i] += plan.chosen_before[i - 1];
    /* A deposit reads whole words, which reach into the next piece's bytes. */
    plan.passes = job->selection == QP_DEPOSIT ? 2 : 1;
    for (plan.pass = 0; plan.pass < plan.passes; plan.pass++)
        qp_parallel_for(job->count, plan.piece, select_task, &plan);
    return QP_OK;
}
