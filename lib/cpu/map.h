/* The loops that run one circuit over a tile of words. */
#ifndef QP_CPU_MAP_H
#define QP_CPU_MAP_H

#include "cpu/words.h"

#define cpu_any_width_loop ON_TARGET(any_width_loop)
#define cpu_narrow_loop ON_TARGET(narrow_loop)

typedef struct {
    number inputs[QP_MAX_OPERANDS], result;
    int64_t advances[QP_MAX_OPERANDS]; /* in words: 0 for a constant */
    bool clamps;
} map_tile;

typedef void map_loop(const map_tile *tile, int words);

QP_INLINE number input_word(const map_tile *tile, int input, int w) {
    return word_at(tile->inputs[input], w * tile->advances[input]);
}

map_loop *cpu_any_width_loop(qp_operation operation);
/* A loop that keeps the planes in registers, or NULL. Its inputs must first be extended to `bits`.
 * It reads a word's inputs before it writes its result. */
map_loop *cpu_narrow_loop(const qp_map_job *job, int result_bits, int bits[QP_MAX_OPERANDS]);

#endif
