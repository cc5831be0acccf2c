/* Folds along a leading axis. A strip of columns keeps its results as planes, and takes in one row
 * after another through the circuits. */
#include "cpu/fold.h"
#include "cpu/map.h"

enum {
    /* A cache line of the widest row, result and index, or several of narrower ones. */
    STRIP_BYTES = 24 << 10,
    MOST_STRIP_BITS = 16 << 10,
    /* In bits of all the planes. */
    COLUMN_TASK_WORK = 1 << 20,
    /* Sums go through a narrow counter, which is emptied before it can overflow. */
    COUNTER_BITS = 4,
    ROWS_AHEAD = 4
};

typedef struct {
    const qp_fold_job *job;
    qp_code_type type; /* of the running results */
    int64_t width, strips;
} column_plan;

typedef struct {
    qp_planes results, indices, counter;
    word *staged;
    map_loop *extreme; /* optional: the loop for a minimum or maximum without indices */
    int words;
} strip;

static void clear(qp_planes planes) {
    memset(planes.base, 0, planes.stride * planes.type.bits);
}

static void add_rows(number row, number sums, int words) {
    for (int w = 0; w < words; w++)
        add_where(word_at(sums, w), word_at(row, w), NO_BITS, ALL_BITS, word_at(sums, w));
}

static void multiply_rows(number row, number products, int words, bool clamps) {
    word planes[QP_MAX_PLANES];
    for (int w = 0; w < words; w++) {
        number so_far = word_at(products, w);
        if (word_any(is_nonzero(so_far)))
            assign(product_in(planes, so_far, word_at(row, w), so_far.bits, clamps), so_far);
    }
}

static void keep_better(const strip *s, number row, int64_t index, bool wants_least) {
    number extremes = number_of(s->results), indices = number_of(s->indices);
    for (int w = 0; w < s->words; w++) {
        number next = word_at(row, w), best = word_at(extremes, w), where = word_at(indices, w);
        word better = wants_least ? is_less(next, best) : is_less(best, next);
        if (!word_any(better))
            continue;
        select_number(better, next, best, best);
        for (int p = 0; p < where.bits; p++)
            set(where, p, choose(better, word_of(index >> p & 1), get(where, p)));
    }
}

static void take_in(const qp_fold_job *job, const strip *s, number row, int64_t index,
                    bool is_last) {
    number results = number_of(s->results), counter = number_of(s->counter);
    if (index == 0) {
        for (int w = 0; w < s->words; w++)
            assign(word_at(row, w), word_at(results, w));
    } else if (job->reduction == QP_PRODUCT) {
        multiply_rows(row, results, s->words, job->clamps);
    } else if (s->extreme) {
        s->extreme(&(map_tile){{results, row}, results, {1, 1}, false}, s->words);
    } else if (job->reduction != QP_SUM) {
        keep_better(s, row, index, job->reduction == QP_MIN);
    } else if (!counter.bits) {
        add_rows(row, results, s->words);
    } else {
        add_rows(row, counter, s->words);
        if (is_last || index % (1 << COUNTER_BITS) == 0) {
            add_rows(counter, results, s->words);
            clear(s->counter);
        }
    }
}

static void fold_strip(const column_plan *plan, strip *s, int64_t result_row, int64_t column) {
    const qp_fold_job *job = plan->job;
    int64_t inner = job->lines.inner, width = qp_min(plan->width, inner - column);
    row_range rows = rows_of(job, result_row);
    s->words = (int)qp_divide_up(width, WORD_BITS);
    clear(s->indices);
    for (int64_t i = 0; i < rows.count; i++) {
        int64_t at = (rows.first + i) * inner + column;
        prefetch_planes(qp_planes_from(job->in, at + ROWS_AHEAD * inner),
                        qp_min(width, 2 * LINE_BITS));
        take_in(job, s, aligned_words(qp_planes_from(job->in, at), s->words, s->staged), i,
                i == rows.count - 1);
        if (job->cumulative)
            copy_run(s->results, 1, qp_planes_from(job->out, at), width, SHARED_ENDS);
    }
    int64_t at = result_row * inner + column;
    if (!job->cumulative)
        copy_run(s->results, 1, qp_planes_from(job->out, at), width, SHARED_ENDS);
    copy_run(s->indices, 1, qp_planes_from(job->indices, at), width, SHARED_ENDS);
}

static qp_code_type counter_type(const qp_fold_job *job) {
    int bits = job->in.type.bits + COUNTER_BITS;
    bool pays = job->reduction == QP_SUM && !job->cumulative && job->out.type.bits > bits + 1;
    return (qp_code_type){pays ? bits : 0, job->in.type.is_signed};
}

static void columns_task(void *context, int64_t begin, int64_t end) {
    const column_plan *plan = context;
    const qp_fold_job *job = plan->job;
    CACHE_ALIGNED word buffer[STRIP_BYTES / VECTOR_BYTES + 2];
    int64_t stride = plan->width / 8;
    strip s = {.results = planes_in(buffer, stride, plan->type)};
    s.indices = planes_in(plane_at(s.results, plan->type.bits), stride, job->indices.type);
    s.counter = planes_in(plane_at(s.indices, s.indices.type.bits), stride, counter_type(job));
    s.staged = (word *)plane_at(s.counter, s.counter.type.bits);
    clear(s.counter);
    qp_map_job step = {job->reduction == QP_MIN ? QP_MINIMUM : QP_MAXIMUM,
                       .inputs = {{.planes = job->in}}};
    int bits[QP_MAX_OPERANDS];
    if (job->reduction >= QP_MIN && !job->indices.type.bits &&
        qp_type_equal(plan->type, job->in.type))
        s.extreme = cpu_narrow_loop(&step, plan->type.bits, bits);
    for (int64_t i = begin; i < end; i++)
        fold_strip(plan, &s, i / plan->strips, i % plan->strips * plan->width);
}

void cpu_fold_columns(const qp_fold_job *job) {
    column_plan plan = {job, job->out.type.bits ? job->out.type : job->in.type, 0, 0};
    int planes =
        plan.type.bits + job->indices.type.bits + counter_type(job).bits + job->in.type.bits;
    int64_t rows = result_rows(job), inner = job->lines.inner;
    int64_t widest = qp_min(STRIP_BYTES / planes / VECTOR_BYTES * WORD_BITS, MOST_STRIP_BITS);
    int64_t strips = qp_max(qp_divide_up(inner, widest), qp_divide_up(qp_thread_count(), rows));
    plan.width = qp_round_up(qp_divide_up(inner, strips), WORD_BITS);
    plan.strips = qp_divide_up(inner, plan.width);
    int64_t work = plan.width * (job->lines.length / qp_max(job->segments, 1)) * planes;
    qp_parallel_for(rows * plan.strips, qp_divide_up(COLUMN_TASK_WORK, work), columns_task, &plan);
}
