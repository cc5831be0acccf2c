/* Products of rows, and distances between them. Blocks of rows are copied into panels: as bits
 * where counting ones is the faster way, and otherwise as bytes, a limb of the codes at a time. */
#include "cpu/bit_runs.h"

enum {
    BLOCK_ROWS = 128,
    BLOCK_COLUMNS = 256,
    /* The bytes of a row in a panel. No sum of that many products passes 32 bits. */
    PANEL_BYTES = 1024,
    /* The step between rows: a power of two would make them collide in the cache. */
    PANEL_PITCH = PANEL_BYTES + QP_CACHE_LINE,
    /* The rows that stay in the first-level cache while the columns pass. */
    BAND_BYTES = 16 << 10,
    /* The kernel's sums fill one vector. */
    KERNEL_COLUMNS = 4,
    KERNEL_ROWS = LANES / KERNEL_COLUMNS,
    /* The product of two widths up to which counting ones is faster. */
    MOST_PLANE_PAIRS = 2,
    /* In multiply-adds. */
    MATMUL_TASK_WORK = 1 << 21
};

typedef enum { BYTE_PRODUCTS, COMMON_ONES, DIFFERENCES } kernel_kind;

/* A limb's value is `weight` times what its panel holds, less `lift`. */
typedef struct {
    uint8_t *bytes;
    int rows, padded_rows;
    uint64_t weight;
    int lift;
    int greatest;     /* of its bytes' magnitudes */
    bool is_unsigned; /* how the kernel reads its bytes */
    int32_t sums[BLOCK_COLUMNS];
} panel;

typedef struct {
    panel a, b;
    uint64_t results[BLOCK_ROWS][BLOCK_COLUMNS];
    CACHE_ALIGNED int32_t products[BLOCK_ROWS][BLOCK_COLUMNS + QP_CACHE_LINE / sizeof(int32_t)];
    CACHE_ALIGNED uint8_t a_bytes[BLOCK_ROWS * PANEL_PITCH], b_bytes[BLOCK_COLUMNS * PANEL_PITCH];
} workspace;

QP_INLINE vword add_ones(vword partial, const uint8_t *a, const uint8_t *b, int planes,
                         kernel_kind kind) {
    if (kind == COMMON_ONES)
        return vword_add_common_ones(partial, (vword)vbyte_load(a), (vword)vbyte_load(b));
    vbyte differences = {0};
    for (int p = 0; p < planes; p++)
        differences |= vbyte_load(a + p * VECTOR_BYTES) ^ vbyte_load(b + p * VECTOR_BYTES);
    return vword_add_ones(partial, (vword)differences);
}

/* The bytes of a row, those between rows, and those after which partial sums are widened. */
typedef struct {
    int nbytes, pitch, stretch;
} row_sizes;

QP_INLINE vint run_kernel(const uint8_t *a, const uint8_t *b, row_sizes sizes, int planes,
                          kernel_kind kind) {
    vint sums[LANES];
    int64_t at = 0, pitch = sizes.pitch;
    do {
        vproducts products[LANES] = {0};
        vword ones[LANES] = {0};
        bool is_first = at == 0;
        for (int64_t end = qp_min(at + sizes.stretch, sizes.nbytes); at < end;
             at += planes * VECTOR_BYTES) {
#pragma GCC unroll 16
            for (int i = 0; i < LANES; i++) {
                const uint8_t *x = a + i % KERNEL_ROWS * pitch + at,
                              *y = b + i / KERNEL_ROWS * pitch + at;
                int sum = i % KERNEL_ROWS * KERNEL_COLUMNS + i / KERNEL_ROWS;
                if (kind == BYTE_PRODUCTS)
                    products[sum] = vproducts_add(products[sum], vbyte_load(x), vbyte_load(y));
                else
                    ones[sum] = add_ones(ones[sum], x, y, planes, kind);
            }
        }
#pragma GCC unroll 16
        for (int i = 0; i < LANES; i++)
            sums[i] = (is_first ? (vint){0} : sums[i]) + (kind == BYTE_PRODUCTS
                                                              ? vproducts_widen(products[i])
                                                              : (vint)vword_widen_ones(ones[i]));
    } while (at < sizes.nbytes);
    return vint_totals(sums);
}

QP_INLINE void run_kernels(workspace *space, row_sizes sizes, int planes, kernel_kind kind) {
    int rows = space->a.padded_rows, columns = space->b.padded_rows;
    int band = (int)qp_round_up(BAND_BYTES / sizes.pitch, KERNEL_ROWS);
    for (int top = 0; top < rows; top += band)
        for (int column = 0; column < columns; column += KERNEL_COLUMNS)
            for (int row = top; row < qp_min(top + band, rows); row += KERNEL_ROWS) {
                vint totals =
                    run_kernel(space->a.bytes + row * sizes.pitch,
                               space->b.bytes + column * sizes.pitch, sizes, planes, kind);
                vbyte_store_parts((uint8_t *)&space->products[row][column],
                                  sizeof space->products[0], (vbyte)totals);
            }
}

static void multiply_panels(workspace *space, row_sizes sizes, int planes, kernel_kind kind) {
    if (kind == BYTE_PRODUCTS)
        run_kernels(space, sizes, 1, BYTE_PRODUCTS);
    else if (kind == COMMON_ONES)
        run_kernels(space, sizes, 1, COMMON_ONES);
    else if (planes == 1)
        run_kernels(space, sizes, 1, DIFFERENCES);
    else
        run_kernels(space, sizes, planes, DIFFERENCES);
}

typedef struct {
    const qp_matmul_job *job;
    kernel_kind kind;
    int a_limb, b_limb; /* in planes */
    int planes;         /* side by side in a panel */
    int block_rows, block_columns;
    int64_t row_blocks, column_blocks;
    int chunk, pitch; /* the elements in a row of a panel, and its bytes */
} matmul_plan;

static void fill_with_bits(const matmul_plan *plan, panel *out, qp_planes limb, int length) {
    vword last = first_of_word((length - 1) % WORD_BITS + 1);
    for (int row = 0; row < out->rows; row++, limb.offset += plan->job->k) {
        vword *words = (vword *)(out->bytes + row * plan->pitch);
        for (int at = 0; at < length; at += WORD_BITS)
            for (int p = 0; p < limb.type.bits; p++)
                *words++ = load_word(plane_at(limb, p), limb.offset + at) &
                           (at + WORD_BITS < length ? ~(vword){0} : last);
    }
}

static void fill_with_bytes(const matmul_plan *plan, panel *out, qp_planes limb, int length,
                            bool needs_sums) {
    int padded = (int)qp_round_up(length, VECTOR_BYTES);
    vbyte in_row = (vbyte)first_of_word(8 * (length + VECTOR_BYTES - padded));
    /* Whole rows that end inside a word are unpacked several at a time. */
    CACHE_ALIGNED uint8_t several[2 * TILE + VECTOR_BYTES];
    int together = length == plan->job->k && length % WORD_BITS ? 2 * TILE / length : 1, ahead = 0;
    for (int row = 0; row < out->rows; row++, limb.offset += plan->job->k) {
        uint8_t *bytes = out->bytes + row * plan->pitch, lift = out->lift;
        ahead = ahead + length < together * length && row ? ahead + length : 0;
        if (!ahead)
            cpu_unpack_bytes(limb, qp_min(together, out->rows - row) * length,
                             together > 1 ? several : bytes);
        const uint8_t *codes = together > 1 ? several + ahead : bytes;
        int last = padded - VECTOR_BYTES;
        for (int at = 0; (lift || together > 1) && at < last; at += VECTOR_BYTES)
            vbyte_store(bytes + at, vbyte_load(codes + at) + lift);
        vbyte_store(bytes + last, (vbyte_load(codes + last) + lift) & in_row);
        vint sums = {0};
        vbyte ones = (vbyte){0} + 1;
        for (int at = 0; needs_sums && at < padded; at += VECTOR_BYTES)
            sums = out->is_unsigned ? vint_dot_bytes(sums, vbyte_load(bytes + at), ones)
                                    : vint_dot_bytes(sums, ones, vbyte_load(bytes + at));
        out->sums[row] = 0;
        for (int lane = 0; needs_sums && lane < LANES; lane++)
            out->sums[row] += sums[lane];
    }
}

static qp_planes limb_of(qp_planes planes, int lowest, int width) {
    return qp_planes_select(planes, lowest, (int)qp_min(width, planes.type.bits - lowest));
}

/* Whether some limb of an operand has to be lifted into its panel's range. */
static bool is_lifted(qp_code_type type, bool into_unsigned) {
    return into_unsigned ? type.is_signed : type.bits - type.is_signed >= 8;
}

static void fill(const matmul_plan *plan, panel *out, qp_planes limb, int lowest, int length) {
    out->weight = UINT64_C(1) << lowest;
    out->lift = 0;
    if (plan->kind != BYTE_PRODUCTS) {
        out->weight *= plan->kind == COMMON_ONES && limb.type.is_signed ? -1 : 1;
        fill_with_bits(plan, out, limb, length);
        return;
    }
    if (is_lifted(limb.type, out->is_unsigned))
        out->lift = out->is_unsigned ? 1 << (limb.type.bits - 1) : -128;
    out->greatest = (int)qp_min((1 << limb.type.bits) - 1, out->is_unsigned ? UINT8_MAX : 128);
    qp_code_type other = out->is_unsigned ? plan->job->b.type : plan->job->a.type;
    fill_with_bytes(plan, out, limb, length, is_lifted(other, !out->is_unsigned));
}

/* The results are `size` bytes each, and their rows have no gaps. */
QP_INLINE void add_products(workspace *space, int length, bool is_first, size_t size) {
    const panel *a = &space->a, *b = &space->b;
    uint64_t weight = a->weight * b->weight;
    int columns = b->rows, a_lift = a->lift;
    for (int row = 0; row < a->rows; row++) {
        void *restrict results = (char *)space->results + row * columns * size;
        int32_t common = b->lift ? b->lift * (a_lift * length - a->sums[row]) : 0;
        for (int i = 0; i < columns; i++) {
            int32_t product = space->products[row][i] + common - (a_lift ? a_lift * b->sums[i] : 0);
            uint64_t before = is_first ? 0 : load_element(results, i, size);
            store_element(results, i, size, before + weight * product);
        }
    }
}

static void start_panel(panel *p, int64_t rows, int unit, int pitch) {
    p->rows = (int)rows;
    p->padded_rows = (int)qp_round_up(rows, unit);
    memset(p->bytes + rows * pitch, 0, (p->padded_rows - rows) * pitch);
}

static int stretch_of(const matmul_plan *plan, const workspace *space) {
    int steps = plan->kind == BYTE_PRODUCTS
                    ? MOST_PARTIAL_PRODUCT / (2 * space->a.greatest * space->b.greatest)
                    : MOST_ONES_STEPS;
    return (int)qp_min(steps, PANEL_BYTES) * plan->planes * VECTOR_BYTES;
}

static void sum_block(const matmul_plan *plan, workspace *space, qp_planes a, qp_planes b,
                      size_t size) {
    const qp_matmul_job *job = plan->job;
    for (int64_t first = 0; first < job->k; first += plan->chunk) {
        int length = (int)qp_min(plan->chunk, job->k - first);
        int nbytes = (int)(plan->kind == BYTE_PRODUCTS
                               ? length
                               : qp_divide_up(length, WORD_BITS) * plan->planes * VECTOR_BYTES);
        for (int i = 0; i < a.type.bits && i < job->out.type.bits; i += plan->a_limb) {
            fill(plan, &space->a, limb_of(qp_planes_from(a, first), i, plan->a_limb), i, length);
            for (int j = 0; j < b.type.bits && i + j < job->out.type.bits; j += plan->b_limb) {
                fill(plan, &space->b, limb_of(qp_planes_from(b, first), j, plan->b_limb), j,
                     length);
                row_sizes sizes = {nbytes, plan->pitch, stretch_of(plan, space)};
                multiply_panels(space, sizes, plan->planes, plan->kind);
                if (size == 4)
                    add_products(space, length, first + i + j == 0, 4);
                else
                    add_products(space, length, first + i + j == 0, 8);
            }
        }
    }
}

static void run_block(const matmul_plan *plan, workspace *space, int64_t block) {
    const qp_matmul_job *job = plan->job;
    int64_t column = block % plan->column_blocks * plan->block_columns;
    int64_t row = block / plan->column_blocks % plan->row_blocks * plan->block_rows;
    int64_t batch = block / plan->column_blocks / plan->row_blocks;
    start_panel(&space->a, qp_min(plan->block_rows, job->m - row), KERNEL_ROWS, plan->pitch);
    start_panel(&space->b, qp_min(plan->block_columns, job->n - column), KERNEL_COLUMNS,
                plan->pitch);
    size_t size = job->out.type.bits <= 32 ? 4 : 8;
    sum_block(plan, space, qp_planes_from(job->a, batch * job->a_step + row * job->k),
              qp_planes_from(job->b, batch * job->b_step + column * job->k), size);
    qp_planes out = qp_planes_from(job->out, (batch * job->m + row) * job->n + column);
    int count = space->a.rows * space->b.rows;
    bool is_one_run = plan->column_blocks == 1;
    int run = is_one_run ? TILE : space->b.rows;
    for (int done = 0; done < count; done += run, out.offset += is_one_run ? run : job->n)
        cpu_pack_tile((char *)space->results + done * size, size, (int)qp_min(run, count - done),
                      out);
}

static qp_status matmul_task(void *context, int64_t begin, int64_t end, qp_error *error) {
    QP_SCOPED(qp_drop_memory) workspace *space = qp_allocate(sizeof *space);
    if (!space)
        return QP_FAIL_MEMORY(error);
    space->a.bytes = space->a_bytes;
    space->b.bytes = space->b_bytes;
    space->a.is_unsigned = true;
    space->b.is_unsigned = false;
    for (int64_t block = begin; block < end; block++)
        run_block(context, space, block);
    return QP_OK;
}

qp_status cpu_matmul(const qp_matmul_job *job, qp_error *error) {
    int bits = job->a.type.bits;
    /* Narrow limbs let partial sums run for longer. */
    int a_limb = (int)qp_divide_up(bits, qp_divide_up(bits, DOT_UNSIGNED_BITS));
    matmul_plan plan = {job, BYTE_PRODUCTS, a_limb, 8, .planes = 1, .chunk = PANEL_BYTES};
    if (job->hamming)
        plan = (matmul_plan){job, DIFFERENCES, bits, bits, .planes = bits};
    else if (bits * job->b.type.bits <= MOST_PLANE_PAIRS)
        plan = (matmul_plan){job, COMMON_ONES, 1, 1, .planes = 1};
    int64_t nbytes = qp_min(job->k, PANEL_BYTES);
    if (plan.kind != BYTE_PRODUCTS) {
        plan.chunk = (int)qp_max(PANEL_BYTES / VECTOR_BYTES / plan.planes, 1) * WORD_BITS;
        nbytes = qp_divide_up(qp_min(job->k, plan.chunk), WORD_BITS) * plan.planes * VECTOR_BYTES;
    }
    plan.pitch = (int)(qp_divide_up(nbytes, QP_CACHE_LINE) | 1) * QP_CACHE_LINE;
    int shrink = plan.pitch > PANEL_PITCH ? 4 : 1;
    plan.block_rows = BLOCK_ROWS / shrink;
    plan.block_columns = BLOCK_COLUMNS / shrink;
    plan.row_blocks = qp_divide_up(job->m, plan.block_rows);
    plan.column_blocks = qp_divide_up(job->n, plan.block_columns);
    int64_t blocks = job->batches * plan.row_blocks * plan.column_blocks;
    int64_t work = qp_min(job->m + 8, plan.block_rows) * qp_min(job->n + 8, plan.block_columns) *
                   qp_min(job->k + VECTOR_BYTES, MATMUL_TASK_WORK);
    return qp_parallel_try(blocks, long_run(blocks, qp_divide_up(MATMUL_TASK_WORK, work)),
                           matmul_task, &plan, error);
}
