/* A field's place in its word is a choice of planes, so packing is one copy whose last axis steps
 * from plane to plane. */
#include "ops/layout.h"
#include "ops/map.h"

typedef struct {
    qp_field_options options;
    int per_word;
    qp_axes axes;
    qp_lines lines; /* of the fields */
    int64_t words;  /* along the axis */
} field_plan;

static bool is_power_of_two_in(int value, int least, int most) {
    return value >= least && value <= most && !(value & (value - 1));
}

static qp_status plan_fields(const qp_tensor *tensor, int axis, const qp_field_options *given,
                             field_plan *plan, qp_error *error) {
    qp_field_options *options = &plan->options;
    QP_TRY(qp_check_integers(tensor, error));
    QP_TRY(qp_read_options(options, sizeof *options, given, error));
    options->field_bits = options->field_bits ? options->field_bits : 1;
    options->word_bits = options->word_bits ? options->word_bits : 8;
    if (!is_power_of_two_in(options->field_bits, 1, 8) ||
        !is_power_of_two_in(options->word_bits, 8, 64))
        return QP_FAIL(error, QP_ERROR_ARGUMENT,
                       "fields have 1, 2, 4 or 8 bits and words 8, 16, 32 or 64, not %d and %d",
                       options->field_bits, options->word_bits);
    plan->per_word = options->word_bits / options->field_bits;
    QP_TRY(qp_read_axis(tensor, axis, &plan->axes, error));
    plan->lines = qp_lines_along(&tensor->shape, plan->axes);
    return QP_OK;
}

/* Whether a plane of one-bit fields is itself a row of 8-bit words. */
static bool plane_is_words(const field_plan *plan, qp_planes fields) {
    return plan->per_word == 8 && plan->options.field_bits == 1 && plan->lines.inner == 1 &&
           fields.offset % 8 == 0 &&
           (plan->lines.outer == 1 || plan->lines.length == 8 * plan->words);
}

/* Moves the first `whole` words of each line that way. */
static qp_status move_plane_bytes(const qp_backend *backend, const field_plan *plan,
                                  qp_planes fields, qp_planes words, int64_t whole, bool packs,
                                  qp_error *error) {
    uint8_t *bytes = fields.base + fields.offset / 8;
    if (plan->options.first_low)
        words = (qp_planes){words.base + 7 * words.stride, -words.stride, words.offset, words.type};
    int64_t count = plan->lines.outer * whole;
    return packs ? backend->pack(bytes, QP_UINT8, count, words, NULL, error)
                 : backend->unpack(words, count, QP_UINT8, bytes, error);
}

/* Moves `slots` fields of each of `count` words, from word `first` of each line on. */
static qp_status move_slots(const qp_backend *backend, const field_plan *plan, qp_planes fields,
                            qp_planes words, int64_t first, int64_t count, int64_t slots,
                            bool packs, qp_error *error) {
    qp_lines lines = plan->lines;
    int64_t slot_step = 8 * words.stride * plan->options.field_bits;
    int64_t first_slot = plan->options.first_low ? 0 : (plan->per_word - 1) * slot_step;
    qp_layout in_fields = {first * plan->per_word * lines.inner,
                           4,
                           {{lines.outer, lines.length * lines.inner, 0},
                            {count, plan->per_word * lines.inner, 0},
                            {slots, lines.inner, 0},
                            {lines.inner, 1, 0}}};
    qp_layout in_words = {first * lines.inner + first_slot,
                          4,
                          {{lines.outer, plan->words * lines.inner, 0},
                           {count, lines.inner, 0},
                           {slots, plan->options.first_low ? slot_step : -slot_step, 0},
                           {lines.inner, 1, 0}}};
    words.type = fields.type;
    return packs ? qp_layout_copy(backend, fields, &in_fields, words, &in_words, error)
                 : qp_layout_copy(backend, words, &in_words, fields, &in_fields, error);
}

static qp_status move_fields(const field_plan *plan, const qp_tensor *fields,
                             const qp_tensor *words, bool packs, qp_error *error) {
    const qp_backend *backend = qp_backend_of(fields);
    int64_t room = plan->words * plan->per_word, moved = qp_min(plan->lines.length, room);
    int64_t whole = moved / plan->per_word;
    const qp_tensor *target = packs ? words : fields;
    if (moved < (packs ? room : plan->lines.length))
        QP_TRY(qp_fill(backend, target->planes, target->shape.size, 0, error));
    if (plane_is_words(plan, fields->planes))
        QP_TRY(move_plane_bytes(backend, plan, fields->planes, words->planes, whole, packs, error));
    else
        QP_TRY(move_slots(backend, plan, fields->planes, words->planes, 0, whole, plan->per_word,
                          packs, error));
    return move_slots(backend, plan, fields->planes, words->planes, whole, 1,
                      moved % plan->per_word, packs, error);
}

/* A view, if the type is the tensor's own. */
static qp_status cast_to(const qp_tensor *tensor, qp_code_type type, qp_tensor **out,
                         qp_error *error) {
    QP_TRY(qp_check_codes_fit(tensor, 0, tensor->shape.size, type, error));
    return qp_widened(tensor, type, out, error);
}

qp_status qp_pack_fields(const qp_tensor *tensor, int axis, const qp_field_options *options,
                         qp_tensor **out, qp_error *error) {
    field_plan plan;
    QP_TRY(plan_fields(tensor, axis, options, &plan, error));
    plan.words = qp_divide_up(plan.lines.length, plan.per_word);
    qp_code_type type = {plan.options.field_bits, plan.options.is_signed};
    QP_TEMPORARY(fields);
    QP_TEMPORARY(words);
    QP_TRY(type.bits == 1 ? qp_truth_of(tensor, &fields, error)
                          : cast_to(tensor, type, &fields, error));
    QP_TEMPORARY(aligned);
    if (type.bits == 1 && fields->planes.offset % 8)
        QP_TRY(qp_tensor_copy(fields, &aligned, error));
    qp_shape shape;
    QP_TRY(qp_replace_axes(&tensor->shape, plan.axes, 1, &plan.words, &shape, error));
    type = (qp_code_type){plan.options.word_bits, false};
    QP_TRY(qp_tensor_allocate(qp_backend_of(tensor), &shape, type,
                              qp_dtype_holding(type, QP_NO_DTYPE), &words, error));
    QP_TRY(move_fields(&plan, aligned ? aligned : fields, words, true, error));
    *out = qp_tensor_take(&words);
    return QP_OK;
}

qp_status qp_unpack_fields(const qp_tensor *words, int axis, int64_t count,
                           const qp_field_options *options, qp_tensor **out, qp_error *error) {
    field_plan plan;
    QP_TRY(plan_fields(words, axis, options, &plan, error));
    plan.words = plan.lines.length;
    int64_t room = plan.words * plan.per_word;
    if (count != QP_OPEN && count < -room)
        return QP_FAIL(error, QP_ERROR_ARGUMENT,
                       "cannot leave off %" PRId64 " of %" PRId64 " fields", -count, room);
    plan.lines.length = count == QP_OPEN ? room : count < 0 ? room + count : count;
    QP_TEMPORARY(full_words);
    QP_TEMPORARY(fields);
    qp_bounds bounds = qp_type_bounds(words->planes.type);
    if (qp_tensor_bits(words) > plan.options.word_bits)
        QP_TRY(qp_measure(words, &bounds, error));
    QP_TRY(
        cast_to(words, (qp_code_type){plan.options.word_bits, bounds.low < 0}, &full_words, error));
    qp_shape shape;
    QP_TRY(qp_replace_axes(&words->shape, plan.axes, 1, &plan.lines.length, &shape, error));
    qp_code_type type = {plan.options.field_bits, plan.options.is_signed};
    QP_TRY(qp_tensor_allocate(qp_backend_of(words), &shape, type,
                              qp_dtype_holding(type, QP_NO_DTYPE), &fields, error));
    QP_TRY(move_fields(&plan, fields, full_words, false, error));
    *out = qp_tensor_take(&fields);
    return QP_OK;
}
