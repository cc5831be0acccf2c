#include "lines.h"
#include "places.h"

typedef struct {
    bool has_negatives, has_stray;
    int64_t reach; /* so that they repeat, or do not */
} index_style;

static index_style random_style(void) {
    index_style style = {one_in(3), one_in(15), INT64_MAX};
    style.reach = one_in(4) ? between(1, 9) : style.reach;
    return style;
}

static wide random_index(index_style style, int64_t length) {
    if (style.has_stray && one_in(20))
        return one_in(2) ? length : -length - 1;
    return below(length < style.reach ? length : style.reach) -
           (style.has_negatives && one_in(2) ? length : 0);
}

static plain random_indices(extent shape, const int64_t *lengths, int64_t period,
                            qp_status *status) {
    plain indices = zeros(shape);
    index_style style = random_style();
    for (int64_t i = 0; i < indices.size; i++) {
        int64_t length = lengths[i % period];
        indices.at[i] = random_index(style, length);
        if (indices.at[i] < -length || indices.at[i] >= length)
            *status = QP_ERROR_INDEX;
    }
    indices = with_any_tensor(indices);
    for (int64_t i = 0; i < indices.size; i++)
        indices.at[i] += indices.at[i] < 0 ? lengths[i % period] : 0;
    return indices;
}

/* Few, or about as many as there are entries. */
static int64_t random_count(int64_t length) {
    return below(one_in(3) ? length / 30 + 3 : 3 * length / 2 + 2);
}

static extent extent_of_about(int64_t count) {
    return one_in(10)  ? (extent){0}
           : one_in(3) ? (extent){2, {count / 3, 3}}
                       : (extent){1, {count}};
}

void check_take(int variant) {
    plain input = random_input(random_extent(0));
    lines all = random_lines(input.shape);
    qp_status status = QP_OK;
    plain indices =
        random_indices(extent_of_about(random_count(all.length)), &all.length, 1, &status);
    plain places =
        zeros(replaced(input.shape, all.first, all.end, indices.shape.ndim, indices.shape.dims));
    places.status = status;
    for (int64_t line = 0; line < all.outer * all.inner; line++)
        for (int64_t i = 0; i < indices.size; i++)
            places.at[place_in(all, indices.size, line, i)] =
                place_in(all, all.length, line, (int64_t)indices.at[i]);
    EXPECT_ACCESS(
        variant, input, places,
        qp_take(input.tensor, all.axis, indices.tensor, how, results, &error),
        qp_put(input.tensor, all.axis, indices.tensor, w.values, variant, w.overflow, &error));
}

void check_take_along(int variant) {
    extent shape = random_extent(1), own = shape, index_shape = shape;
    int axis = (int)below(shape.ndim);
    shape.dims[axis] = index_shape.dims[axis] = random_count(own.dims[axis]);
    for (int i = 0; i < shape.ndim; i++)
        if (i != axis && one_in(5))
            (one_in(2) ? &own : &index_shape)->dims[i] = 1;
    plain input = random_input(own), places = zeros(shape);
    plain indices = random_indices(index_shape, &own.dims[axis], 1, &places.status);
    for (int64_t i = 0; i < places.size; i++) {
        int64_t index[MOST_AXES];
        index_of(shape, i, index);
        index[axis] = (int64_t)indices.at[element_at(index_shape, shape.ndim, index)];
        places.at[i] = element_at(own, own.ndim, index);
    }
    axis = either_name(axis, shape.ndim);
    EXPECT_ACCESS(variant, input, places,
                  qp_take_along_axis(input.tensor, axis, indices.tensor, how, results, &error),
                  qp_put_along_axis(input.tensor, axis, indices.tensor, w.values, variant,
                                    w.overflow, &error));
}

void check_points(int variant) {
    plain input = random_input(random_extent(1));
    int64_t depth = between(1, input.shape.ndim),
            inner = product_of(input.shape, (int)depth, input.shape.ndim);
    extent points = extent_of_about(random_count(product_of(input.shape, 0, (int)depth)));
    plain places = zeros(replaced(input.shape, 0, (int)depth, points.ndim, points.dims));
    plain indices = random_indices(replaced(points, points.ndim, points.ndim, 1, &depth),
                                   input.shape.dims, depth, &places.status);
    for (int64_t i = 0; i < places.size; i++) {
        for (int k = 0; k < depth; k++)
            places.at[i] = places.at[i] * input.shape.dims[k] + indices.at[i / inner * depth + k];
        places.at[i] = places.at[i] * inner + i % inner;
    }
    EXPECT_ACCESS(
        variant, input, places, qp_gather_nd(input.tensor, indices.tensor, how, results, &error),
        qp_scatter_nd(input.tensor, indices.tensor, w.values, variant, w.overflow, &error));
}

static plain random_mask(extent shape) {
    code_type type = one_in(3) ? random_type() : (code_type){1, false};
    return with_tensor(random_values(shape, type), type);
}

static plain true_positions(const plain *mask) {
    plain positions = zeros((extent){1, {mask->size}});
    positions.size = 0;
    for (int64_t i = 0; i < mask->size; i++)
        if (mask->at[i])
            positions.at[positions.size++] = i;
    positions.shape.dims[0] = positions.size;
    return positions;
}

void check_mask(int variant) {
    plain input = random_input(random_extent(0));
    int ndim = input.shape.ndim, depth = one_in(3) ? (int)below(ndim + 1) : ndim;
    plain mask = depth == ndim && one_in(8)
                     ? input
                     : random_mask(replaced(input.shape, depth, ndim, 0, NULL));
    plain positions = true_positions(&mask);
    plain places = zeros(replaced(input.shape, 0, depth, 1, &positions.size));
    int64_t inner = product_of(input.shape, depth, ndim);
    for (int64_t i = 0; i < places.size; i++)
        places.at[i] = positions.at[i / inner] * inner + i % inner;
    EXPECT_ACCESS(variant, input, places,
                  qp_mask_select(input.tensor, mask.tensor, how, results, &error),
                  qp_mask_assign(input.tensor, mask.tensor, w.values, w.overflow, &error));
}

void check_nonzero(int is_flat) {
    plain mask = random_mask(random_extent(!is_flat)), positions = true_positions(&mask);
    if (is_flat) {
        EXPECT_ALL(&positions, 1, qp_flat_nonzero(mask.tensor, results, &error));
        return;
    }
    plain expected[MOST_AXES] = {0};
    for (int k = 0; k < mask.shape.ndim; k++) {
        expected[k] = zeros(positions.shape);
        int64_t inner = product_of(mask.shape, k + 1, mask.shape.ndim);
        for (int64_t i = 0; i < positions.size; i++)
            expected[k].at[i] = (int64_t)positions.at[i] / inner % mask.shape.dims[k];
    }
    EXPECT_ALL(expected, mask.shape.ndim, qp_nonzero(mask.tensor, results, &error));
}
