/* Planes to values, a tile at a time. dequantize.c includes this once for float and once for
 * double, having defined `real`, `vreal`, REAL_MAX and NAMED, and NAMED(saturate) and
 * NAMED(load_codes) for that type. */

/* A float64 parameter saturates, so that it never meets a zero as infinity. */
QP_INLINE void NAMED(convert)(const qp_floats *floats, int64_t first, int count, real *out) {
    if (floats->dtype == QP_FLOAT64) {
        const double *wide = (const double *)floats->data + first;
        for (int i = 0; i < count; i++)
            out[i] = (real)clamp_magnitude(wide[i], REAL_MAX);
        return;
    }
    float widened[TILE_GROUPS];
    const float *single = widened;
    if (floats->dtype == QP_FLOAT32)
        single = (const float *)floats->data + first;
    else
        widen_halves((const uint16_t *)floats->data + first, floats->dtype, count, widened);
    for (int i = 0; i < count; i++)
        out[i] = single[i];
}

QP_INLINE real NAMED(scalar_parameter)(const qp_tensor *tensor, qp_role role) {
    return (real)scalar_term(tensor->params[role].scalar, role == QP_SCALE, REAL_MAX);
}

static void NAMED(load_parameter)(const qp_tensor *tensor, qp_role role, int64_t first, int count,
                                  real *out) {
    const qp_parameter *parameter = &tensor->params[role];
    if (parameter->nested && sizeof(real) == sizeof(float)) {
        decode_nested(parameter->nested, first, count, (float *)out);
    } else if (parameter->nested) {
        CACHE_ALIGNED float decoded[TILE_GROUPS];
        decode_nested(parameter->nested, first, count, decoded);
        for (int i = 0; i < count; i++)
            out[i] = decoded[i]; // NOLINT(clang-analyzer-core.*): it has been filled
    } else if (parameter->array.storage) {
        NAMED(convert)(&parameter->array, first, count, out);
    } else {
        real value = NAMED(scalar_parameter)(tensor, role);
        for (int i = 0; i < count; i++)
            out[i] = value;
    }
}

static void NAMED(load_wide_codes)(qp_planes codes, int count, real span, real *out) {
    for (int first = 0; first < count; first += STEP) {
        CACHE_ALIGNED union {
            int32_t narrow[STEP];
            int64_t wide[STEP];
        } tile;
        int length = (int)qp_min(STEP, count - first);
        bool is_narrow = codes.type.bits - codes.type.is_signed < 32;
        cpu_unpack_tile(qp_planes_from(codes, first), length, is_narrow ? 4 : 8, &tile);
        if (is_narrow)
            for (int i = 0; i < length; i++)
                out[first + i] = QP_DROPPED_LEVEL((real)tile.narrow[i], span);
        else
            for (int i = 0; i < length; i++)
                out[first + i] = QP_DROPPED_LEVEL(
                    codes.type.is_signed ? (real)tile.wide[i] : (real)(uint64_t)tile.wide[i], span);
    }
}

/* level(code), for a table or codes of more than 8 bits. */
static void NAMED(load_levels)(const qp_tensor *tensor, qp_planes codes, int count, uint8_t *bytes,
                               real *out) {
    if (tensor->levels.storage) {
        real converted[QP_MAX_LEVELS];
        const real *table = tensor->levels.data;
        if (qp_dtype_size(tensor->levels.dtype) != sizeof(real)) {
            NAMED(convert)(&tensor->levels, 0, (int)tensor->level_count, converted);
            table = converted;
        }
        cpu_unpack_bytes(codes, count, bytes);
        for (int i = 0; i < count; i++)
            out[i] = table[bytes[i]];
        return;
    }
    NAMED(load_wide_codes)(codes, count, (real)(UINT64_C(1) << tensor->dropped), out);
}

#define ready_tile NAMED(tile)
typedef struct {
    CACHE_ALIGNED real params[QP_ROLE_END][TILE_GROUPS];
    CACHE_ALIGNED uint8_t bytes[TILE + TILE_SLACK];
    CACHE_ALIGNED real levels[TILE + TILE_SLACK];
    real limit, span;
} ready_tile;

/* The last vector may run past `count`. */
QP_INLINE void NAMED(decode_run)(const ready_tile *tile, level_form form, int at, int count,
                                 int group, real *restrict out) {
    real scale = tile->params[QP_SCALE][group], bias = tile->params[QP_BIAS][group];
    real offset = tile->params[QP_OFFSET][group], limit = tile->limit, span = tile->span;
    for (int i = 0; i < count; i += VECTOR_BYTES / sizeof(real)) {
        vreal level = form == REALS ? (vreal)vbyte_load(tile->levels + at + i)
                                    : NAMED(load_codes)(tile->bytes + at + i, form == SIGNED_BYTES);
        if (form == UNSIGNED_BYTES || form == SIGNED_BYTES)
            level = QP_DROPPED_LEVEL(level, span);
        vreal value = form == SMALL_BYTES
                          ? QP_DECODE_WITHOUT_OFFSET(level, scale, bias)
                          : NAMED(saturate)(QP_DECODE(level, scale, bias, offset), limit);
        vbyte_store(out + i, (vbyte)value);
    }
}

/* Each run overwrites what the one before it wrote past its end. */
QP_INLINE void NAMED(decode_step)(const ready_tile *tile, level_form form, int first, int count,
                                  group_walk *walk, real *out) {
    for (int done = 0; done < count;) {
        int usual = (int)qp_min(walk->left_in_row, count - done) / USUAL_GROUP;
        if (usual && walk->size == USUAL_GROUP && walk->left_in_group == USUAL_GROUP) {
            for (int group = walk->passed; group < walk->passed + usual; group++) {
                NAMED(decode_run)(tile, form, first + done, USUAL_GROUP, group, out + done);
                done += USUAL_GROUP;
            }
            walk_on(walk, (int64_t)usual * USUAL_GROUP, usual);
        } else {
            int length = (int)qp_min(walk->left_in_group, count - done);
            NAMED(decode_run)(tile, form, first + done, length, walk->passed, out + done);
            walk_on(walk, length, length == walk->left_in_group);
            done += length;
        }
    }
}

QP_INLINE void NAMED(decode_steps)(const ready_tile *tile, level_form form, int count,
                                   group_walk *walk, value_sink *sink) {
    group_walk local = *walk;
    for (int first = 0; first < count; first += STEP) {
        CACHE_ALIGNED real values[STEP + TILE_SLACK];
        int length = (int)qp_min(STEP, count - first);
        /* A step overshoots, which is harmless only where this thread writes next. */
        bool direct =
            !sink->stream && sink->size == sizeof(real) && count - first >= STEP + TILE_SLACK;
        NAMED(decode_step)(tile, form, first, length, &local, direct ? (real *)sink->out : values);
        if (direct)
            sink->out += length * sizeof(real);
        else
            emit(sink, values, length);
    }
    *walk = local;
}

static level_form NAMED(choose_form)(const qp_tensor *tensor, const ready_tile *tile,
                                     int group_count) {
    qp_code_type type = tensor->planes.type;
    if (type.bits > 8 || tensor->levels.storage)
        return REALS;
    if (type.is_signed)
        return SIGNED_BYTES;
    int large = tensor->dropped || qp_is_per_group(&tensor->params[QP_OFFSET]) ||
                tensor->params[QP_OFFSET].scalar != 0;
    real top = (real)(1 << type.bits), limit = tile->limit;
    for (int i = 0; i < group_count; i++) {
        real scale = tile->params[QP_SCALE][i], bias = tile->params[QP_BIAS][i];
        large |= !((scale < 0 ? -scale : scale) * (top + (bias < 0 ? -bias : bias)) < limit);
    }
    return large ? UNSIGNED_BYTES : SMALL_BYTES;
}

static void NAMED(decode_tile)(const qp_tensor *tensor, ready_tile *tile, level_form form,
                               int64_t first, int count, group_walk *walk, value_sink *sink) {
    qp_planes codes = qp_planes_from(tensor->planes, first);
    if (form == REALS) {
        NAMED(load_levels)(tensor, codes, count, tile->bytes, tile->levels);
        memset(tile->levels + count, 0, VECTOR_BYTES);
        NAMED(decode_steps)(tile, REALS, count, walk, sink);
        return;
    }
    cpu_unpack_bytes(codes, count, tile->bytes);
    memset(tile->bytes + count, 0, VECTOR_BYTES);
    if (form == SMALL_BYTES)
        NAMED(decode_steps)(tile, SMALL_BYTES, count, walk, sink);
    else if (form == SIGNED_BYTES)
        NAMED(decode_steps)(tile, SIGNED_BYTES, count, walk, sink);
    else
        NAMED(decode_steps)(tile, UNSIGNED_BYTES, count, walk, sink);
}

static void NAMED(decode)(const qp_tensor *tensor, int64_t first, int64_t count, value_sink sink) {
    qp_grouping groups = tensor->groups;
    if (!groups.size)
        groups = (qp_grouping){0, tensor->shape.size, tensor->shape.size, {1, 1}};
    ready_tile tile;
    tile.span = (real)(UINT64_C(1) << tensor->dropped);
    tile.limit = (real)(sink.dtype == QP_FLOAT64 ? DBL_MAX : largest_float(sink.dtype));
    for (int64_t end = first + count; first < end;) {
        int64_t group = qp_group_of(&groups, first);
        int group_count = (int)qp_min(qp_group_of(&groups, end - 1) - group + 1, TILE_GROUPS);
        for (qp_role role = 0; role < QP_ROLE_END; role++)
            NAMED(load_parameter)(tensor, role, group, group_count, tile.params[role]);
        int64_t stop = qp_min(qp_group_start(&groups, group + group_count), end);
        group_walk walk = walk_from(&groups, first);
        level_form form = NAMED(choose_form)(tensor, &tile, group_count);
        for (int length; first < stop; first += length) {
            length = sink.stream ? tile_to_line(sink.out, sink.size, stop - first)
                                 : tile_to_byte(tensor->planes, first, stop);
            NAMED(decode_tile)(tensor, &tile, form, first, length, &walk, &sink);
        }
    }
}

#undef ready_tile
#undef real
#undef vreal
#undef REAL_MAX
#undef NAMED
