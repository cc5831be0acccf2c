/* Plain arrays, random ones, and the tensors that hold them. */
#include "harness.h"

enum { MOST_ARENAS = 16, MOST_KEPT = 256 };

struct trial trial;
arena arenas[MOST_ARENAS];
int arena_count;

static qp_tensor *tensors[MOST_KEPT];
static void *arrays[MOST_KEPT];
static int tensor_count, array_count;

void end_trial(void) {
    while (tensor_count)
        qp_tensor_free(tensors[--tensor_count]);
    while (array_count)
        free(arrays[--array_count]);
    arena_count = 0;
}

qp_tensor *kept(qp_tensor *tensor) {
    REQUIRE(tensor_count < MOST_KEPT);
    return tensors[tensor_count++] = tensor;
}

int64_t below(int64_t count) {
    return (int64_t)((unsigned __int128)random_bits() * count >> 64);
}

int64_t between(int64_t least, int64_t most) {
    return least + below(most - least + 1);
}

bool one_in(int count) {
    return below(count) == 0;
}

wide least_of(code_type type) {
    return type.is_signed ? -((wide)1 << (type.bits - 1)) : 0;
}

wide greatest_of(code_type type) {
    return ((wide)1 << (type.bits - type.is_signed)) - 1;
}

code_type random_type(void) {
    int widest = trial.size > 100000 ? 12 : 64;
    int bits = one_in(10) ? widest : (int)between(1, one_in(3) ? widest : one_in(4) ? 1 : 9);
    return (code_type){bits, one_in(2)};
}

wide random_value(code_type type) {
    int64_t code = random_code(type.bits, type.is_signed);
    return type.is_signed ? (wide)code : (wide)(uint64_t)code;
}

extent random_extent(int least_rank) {
    bool is_small = trial.size < 1000;
    extent shape = {(int)between(least_rank || is_small ? least_rank : 1, is_small ? 4 : 3), {0}};
    int64_t left = between(trial.size / 2, trial.size) + 1;
    for (int i = 0; i < shape.ndim; i++) {
        int64_t power = INT64_C(1) << below(64 - __builtin_clzll(left));
        int64_t length = i == shape.ndim - 1 ? left : one_in(3) ? power : between(power, 2 * power);
        left = left > length ? left / length : 1;
        int place = (int)below(i + 1);
        shape.dims[i] = shape.dims[place];
        shape.dims[place] = is_small && one_in(40) ? 0 : length;
    }
    return shape;
}

extent shrunk(extent shape) {
    if (one_in(2))
        return shape;
    for (int i = 0; i < shape.ndim; i++)
        shape.dims[i] = one_in(3) ? 1 : shape.dims[i];
    return one_in(2) ? shape : replaced(shape, 0, (int)below(shape.ndim + 1), 0, NULL);
}

int either_name(int axis, int ndim) {
    return one_in(2) ? axis : axis - ndim;
}

int64_t product_of(extent shape, int first, int end) {
    int64_t product = 1;
    for (int i = first; i < end; i++)
        product *= shape.dims[i];
    return product;
}

int64_t size_of(extent shape) {
    return product_of(shape, 0, shape.ndim);
}

extent replaced(extent shape, int first, int end, int count, const int64_t *dims) {
    extent out = shape;
    out.ndim = first;
    for (int i = 0; i < count; i++)
        out.dims[out.ndim++] = dims[i];
    for (int i = end; i < shape.ndim; i++)
        out.dims[out.ndim++] = shape.dims[i];
    return out;
}

void index_of(extent shape, int64_t element, int64_t *index) {
    for (int i = shape.ndim - 1; i >= 0; element /= shape.dims[i--])
        index[i] = element % shape.dims[i];
}

int64_t element_at(extent shape, int ndim, const int64_t *index) {
    int64_t element = 0;
    for (int i = 0; i < shape.ndim; i++)
        element = element * shape.dims[i] + (shape.dims[i] == 1 ? 0 : index[ndim - shape.ndim + i]);
    return element;
}

int64_t broadcast_element(extent shape, extent wider, int64_t element) {
    if (size_of(shape) == size_of(wider))
        return element;
    int64_t index[MOST_AXES] = {0};
    index_of(wider, element, index);
    return element_at(shape, wider.ndim, index);
}

plain zeros(extent shape) {
    plain values = {shape, size_of(shape), .at = allocate(size_of(shape) * sizeof(wide))};
    REQUIRE(array_count < MOST_KEPT);
    arrays[array_count++] = values.at;
    return values;
}

plain failure(qp_status status) {
    return (plain){.status = status};
}

/* Uniform values seldom carry, tie, repeat or stay small, so most arrays get something else. */
plain random_values(extent shape, code_type type) {
    plain values = zeros(shape);
    code_type narrower = {(int)between(1, one_in(2) && type.bits > 2 ? 2 : type.bits),
                          type.is_signed};
    const wide few[] = {0, greatest_of(type), least_of(type), random_value(type),
                        greatest_of(type) > 0};
    int64_t style = below(8), usual = below(COUNT(few));
    for (int64_t i = 0; i < values.size; i++)
        values.at[i] = style == 0   ? few[below(COUNT(few))]
                       : style == 1 ? (one_in(300) ? random_value(type) : few[usual])
                       : style == 2 ? (i && !one_in(5) ? values.at[i - 1] : random_value(type))
                       : style < 5  ? random_value(narrower)
                                    : random_value(type);
    return values;
}

qp_tensor *view_in(const arena *within, int64_t first, extent shape) {
    qp_tensor *run, *view;
    REQUIRE(!qp_tensor_slice(within->contents.tensor, first, first + size_of(shape), &run, &error));
    REQUIRE(!qp_tensor_reshape(kept(run), shape.ndim, shape.dims, &view, &error));
    return kept(view);
}

plain with_tensor(plain values, code_type type) {
    REQUIRE(arena_count < MOST_ARENAS);
    arena *own = &arenas[arena_count++];
    own->first = one_in(3) ? 0 : below(one_in(2) ? 9 : 700);
    int64_t size = own->first + values.size + (one_in(3) ? 0 : below(40));
    own->contents = zeros((extent){1, {size}});
    uint64_t *codes = allocate(size * sizeof *codes);
    for (int64_t i = 0; i < size; i++) {
        bool is_inside = i >= own->first && i < own->first + values.size;
        own->contents.at[i] = is_inside ? values.at[i - own->first] : random_value(type);
        codes[i] = (uint64_t)own->contents.at[i];
    }
    REQUIRE(!qp_pack(ARRAY(codes, type.is_signed ? QP_INT64 : QP_UINT64, size), type.bits,
                     type.is_signed ? QP_SIGNED : QP_UNSIGNED, &own->contents.tensor, &error));
    free(codes);
    if (trial.device)
        REQUIRE(
            !qp_tensor_to(kept(own->contents.tensor), trial.device, &own->contents.tensor, &error));
    kept(own->contents.tensor);
    values.type = own->contents.type = type;
    values.tensor = own->view = view_in(own, own->first, values.shape);
    return values;
}

plain with_any_tensor(plain values) {
    code_type type = {1, one_in(4)};
    for (int64_t i = 0; i < values.size; i++)
        type.is_signed |= values.at[i] < 0;
    for (int64_t i = 0; i < values.size; i++)
        while (values.at[i] < least_of(type) || values.at[i] > greatest_of(type))
            type.bits++;
    type.bits = one_in(4) ? (int)between(type.bits, 64) : type.bits;
    return with_tensor(values, type);
}

plain random_input(extent shape) {
    code_type type = random_type();
    return with_tensor(random_values(shape, type), type);
}

plain values_of(const qp_tensor *tensor) {
    extent shape = {qp_tensor_ndim(tensor), {0}};
    REQUIRE(shape.ndim <= MOST_AXES);
    memcpy(shape.dims, qp_tensor_shape(tensor), shape.ndim * sizeof(int64_t));
    plain values = zeros(shape);
    bool is_signed = qp_tensor_is_signed(tensor);
    int64_t *codes = allocate(values.size * sizeof *codes);
    qp_tensor *on_host;
    REQUIRE(!qp_tensor_to(tensor, "cpu", &on_host, NULL));
    REQUIRE(!qp_unpack(on_host, 0, values.size, is_signed ? QP_INT64 : QP_UINT64, codes, NULL));
    qp_tensor_free(on_host);
    for (int64_t i = 0; i < values.size; i++)
        values.at[i] = is_signed ? (wide)codes[i] : (wide)(uint64_t)codes[i];
    free(codes);
    /* The caller frees it, since a call is checked once for each of its allocations. */
    array_count--;
    return values;
}

wide times(wide a, wide b) {
    wide product, limit = (wide)1 << 100;
    if (!__builtin_mul_overflow(a, b, &product) && product < limit && product > -limit)
        return product;
    return ((a < 0) == (b < 0) ? limit : -2 * limit) + (uint64_t)a * (uint64_t)b;
}

bool narrow_to(wide *value, code_type type, qp_overflow overflow) {
    wide least = least_of(type), greatest = greatest_of(type);
    if (*value >= least && *value <= greatest)
        return true;
    if (overflow == QP_WRAP)
        *value = ((*value - least) & (greatest - least)) + least;
    else if (overflow == QP_SATURATE)
        *value = *value < least ? least : greatest;
    return overflow != QP_CHECK;
}

qp_operand scalar_operand(wide value) {
    return (qp_operand){NULL, (uint64_t)value, (int64_t)(value >> 64), false};
}
