#include "lines.h"
#include "places.h"

/* For each axis of a result: the input's axis that it runs along, from where, and by what step. */
typedef struct {
    extent shape;
    int along[MOST_AXES];
    int64_t start[MOST_AXES], step[MOST_AXES];
} course;

static course straight(extent shape) {
    course c = {.shape = shape};
    for (int i = 0; i < shape.ndim; i++) {
        c.along[i] = i;
        c.step[i] = 1;
    }
    return c;
}

static plain places_on(course c, extent input) {
    plain places = zeros(c.shape);
    for (int64_t i = 0; i < places.size; i++) {
        int64_t index[MOST_AXES], source[MOST_AXES] = {0};
        index_of(c.shape, i, index);
        for (int k = 0; k < c.shape.ndim; k++)
            source[c.along[k]] += c.start[k] + index[k] * c.step[k];
        places.at[i] = element_at(input, input.ndim, source);
    }
    return places;
}

/* A bound as a caller might write it. */
static int64_t spelled(int64_t bound, int64_t length, bool is_end) {
    if (is_end)
        return one_in(2) ? QP_OPEN : bound <= 0 ? -length - between(1, 5) : length + below(5);
    return bound < length && one_in(2) ? bound - length : bound;
}

static qp_range random_range(course *c, int axis) {
    int64_t length = c->shape.dims[axis];
    int64_t step = one_in(2) ? 1 : between(1, one_in(4) ? 100 : 4);
    int64_t low = one_in(2) ? 0 : below(length / 2 + 1);
    int64_t high = one_in(2) ? length : between(length / 2, length);
    c->shape.dims[axis] = (high - low + step - 1) / step;
    c->step[axis] = one_in(3) && length > 1 && high > 1 ? -step : step;
    c->start[axis] = c->step[axis] < 0 ? high - 1 : low;
    if (c->step[axis] > 0)
        return (qp_range){spelled(low, length, low == 0), spelled(high, length, high == length),
                          step == 1 && one_in(2) ? QP_OPEN : step};
    return (qp_range){spelled(high - 1, length, high == length), spelled(low - 1, length, low == 0),
                      -step};
}

void check_slice(int variant) {
    plain input = random_input(random_extent(0));
    course c = straight(input.shape);
    int count = one_in(2) ? c.shape.ndim : (int)below(c.shape.ndim + 1);
    qp_range ranges[MOST_AXES];
    for (int i = 0; i < count; i++)
        ranges[i] = random_range(&c, i);
    plain places = places_on(c, input.shape);
    EXPECT_ACCESS(variant, input, places,
                  qp_slice(input.tensor, count, ranges, how, results, &error),
                  qp_slice_assign(input.tensor, count, ranges, w.values, w.overflow, &error));
}

void check_permute(int swaps) {
    plain input = random_input(random_extent(swaps ? 2 : 0));
    course c = straight(input.shape);
    int ndim = c.shape.ndim, first = 0, second = 0, axes[MOST_AXES];
    for (int round = 0; round < (swaps ? 1 : 2 * ndim); round++) {
        first = (int)below(ndim);
        second = (int)below(ndim);
        int held = c.along[first];
        c.along[first] = c.along[second];
        c.along[second] = held;
    }
    for (int i = 0; i < ndim; i++) {
        c.shape.dims[i] = input.shape.dims[c.along[i]];
        axes[i] = either_name(c.along[i], ndim);
    }
    plain expected = picked(&input, places_on(c, input.shape));
    EXPECT(expected, swaps ? qp_swap_axes(input.tensor, first, second - ndim, how, results, &error)
                           : qp_permute(input.tensor, ndim, axes, how, results, &error));
}

void check_flip(int variant) {
    (void)variant;
    plain input = random_input(random_extent(0));
    course c = straight(input.shape);
    int axes[MOST_AXES], count = 0;
    for (int i = 0; i < c.shape.ndim; i++)
        if (!one_in(3)) {
            axes[count++] = either_name(i, c.shape.ndim);
            c.start[i] = c.shape.dims[i] - 1;
            c.step[i] = -1;
        }
    plain expected = picked(&input, places_on(c, input.shape));
    EXPECT(expected, qp_flip(input.tensor, count, axes, how, results, &error));
}

void check_expand(int variant) {
    (void)variant;
    plain places = zeros(random_extent(0)), input = random_input(shrunk(shrunk(places.shape)));
    for (int64_t i = 0; i < places.size; i++)
        places.at[i] = broadcast_element(input.shape, places.shape, i);
    plain expected = picked(&input, places);
    EXPECT(expected,
           qp_expand(input.tensor, places.shape.ndim, places.shape.dims, how, results, &error));
}

void check_unfold(int variant) {
    (void)variant;
    plain input = random_input(random_extent(1));
    course c = straight(input.shape);
    int axis = (int)below(c.shape.ndim), last = c.shape.ndim++;
    int64_t length = c.shape.dims[axis], size = below((length < 70 ? length : 70) + 1);
    c.step[axis] = between(size / 3 + 1, size + 2);
    c.shape.dims[axis] = (length - size) / c.step[axis] + 1;
    c.shape.dims[last] = size;
    c.along[last] = axis;
    c.step[last] = 1;
    plain expected = picked(&input, places_on(c, input.shape));
    EXPECT(expected, qp_unfold(input.tensor, axis, size, c.step[axis], how, results, &error));
}

void check_repeat(int tiles) {
    plain input = random_input(random_extent(0));
    lines all = random_lines(input.shape);
    int64_t count = below(trial.size < 1000 && one_in(3) ? 70 : 5), length = all.length * count;
    plain places = zeros(with_length(input.shape, all, length));
    for (int64_t line = 0; line < all.outer * all.inner; line++)
        for (int64_t i = 0; i < length; i++)
            places.at[place_in(all, length, line, i)] =
                place_in(all, all.length, line, tiles ? i % all.length : i / count);
    plain expected = picked(&input, places);
    EXPECT(expected,
           (tiles ? qp_tile : qp_repeat)(input.tensor, all.axis, count, how, results, &error));
}

void check_concatenate(int flattens) {
    extent shape = random_extent(0);
    lines all = random_lines(flattens ? (extent){0} : shape);
    int count = (int)between(1, 6);
    plain inputs[6];
    const qp_tensor *list[6];
    code_type type = random_type();
    int64_t total = 0, lengths[6];
    for (int k = 0; k < count; k++) {
        extent own = all.axis == QP_ALL_AXES ? shrunk(shape)
                                             : with_length(shape, all, below(all.length + 2));
        type = one_in(3) ? random_type() : type;
        inputs[k] = with_tensor(random_values(own, type), type);
        list[k] = inputs[k].tensor;
        total += lengths[k] = all.axis == QP_ALL_AXES ? inputs[k].size : own.dims[all.first];
    }
    plain expected =
        zeros(all.axis == QP_ALL_AXES ? (extent){1, {total}} : with_length(shape, all, total));
    for (int64_t k = 0, done = 0; k < count; done += lengths[k++])
        for (int64_t line = 0; line < all.outer * all.inner; line++)
            for (int64_t i = 0; i < lengths[k]; i++)
                expected.at[place_in(all, total, line, done + i)] =
                    inputs[k].at[place_in(all, lengths[k], line, i)];
    EXPECT(expected, flattens ? qp_flatten(list, count, how, results, &error)
                              : qp_concatenate(list, count, all.axis, how, results, &error));
}

void check_unflatten(int variant) {
    (void)variant;
    int count = (int)between(1, 5);
    plain expected[5];
    const qp_tensor *templates[5];
    int64_t total = 0;
    for (int k = 0; k < count; k++) {
        expected[k] = random_input(shrunk(random_extent(0)));
        templates[k] = expected[k].tensor;
        total += expected[k].size;
    }
    bool is_wrong = one_in(10);
    plain flat = random_input((extent){1, {total + is_wrong}});
    for (int64_t k = 0, first = 0; k < count; first += expected[k++].size) {
        expected[k].at = flat.at + first;
        expected[k].type = flat.type;
    }
    expected[0].status = is_wrong ? QP_ERROR_ARGUMENT : QP_OK;
    EXPECT_ALL(expected, count, qp_unflatten(flat.tensor, templates, count, results, &error));
}

void check_fields(int packs) {
    qp_field_options options =
        QP_OPTIONS(qp_field_options, .field_bits = one_in(2) ? 1 : 1 << below(4));
    options.word_bits = one_in(2) ? 8 : 8 << below(4);
    options.first_low = one_in(2);
    options.is_signed = one_in(3);
    code_type field = {options.field_bits, options.is_signed},
              word = {options.word_bits, !packs && one_in(3)};
    int per_word = word.bits / field.bits;
    if (!packs && trial.size > 1000)
        trial.size /= per_word;
    code_type type = one_in(4) ? random_type() : packs ? field : word;
    plain input = with_tensor(random_values(random_extent(0), type), type);
    lines all = random_lines(input.shape);
    int64_t words = packs ? (all.length + per_word - 1) / per_word : all.length;
    int64_t room = words * per_word, count = one_in(2) ? QP_OPEN : between(-room, room + 20);
    int64_t fields = packs              ? all.length
                     : count == QP_OPEN ? room
                     : count < 0        ? room + count
                                        : count;
    plain expected = zeros(with_length(input.shape, all, packs ? words : fields));
    expected.type = packs ? word : field;
    word.is_signed = false;
    for (int64_t i = 0; !packs && i < input.size; i++)
        word.is_signed |= input.at[i] < 0;
    for (int64_t i = 0; i < input.size; i++)
        if (!(packs && field.bits == 1) && !narrow_to(&input.at[i], packs ? field : word, QP_CHECK))
            expected.status = QP_ERROR_OVERFLOW;
    for (int64_t line = 0; line < all.outer * all.inner; line++)
        for (int64_t i = 0; i < fields && i < room; i++) {
            int shift =
                (int)(options.first_low ? i % per_word : per_word - 1 - i % per_word) * field.bits;
            int64_t own = place_in(all, fields, line, i),
                    shared = place_in(all, words, line, i / per_word);
            if (packs) {
                wide code =
                    field.bits == 1 ? input.at[own] != 0 : input.at[own] & ((1 << field.bits) - 1);
                expected.at[shared] |= code << shift;
            } else {
                expected.at[own] = input.at[shared] >> shift;
                narrow_to(&expected.at[own], field, QP_WRAP);
            }
        }
    EXPECT_ALL(&expected, 1,
               packs ? qp_pack_fields(input.tensor, all.axis, &options, results, &error)
                     : qp_unpack_fields(input.tensor, all.axis, count, &options, results, &error));
}
