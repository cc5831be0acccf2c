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
    double value = tensor->params[role].scalar;
    return (real)(role != QP_SCALE && value == 0 ? QP_ABSENT_TERM
                                                 : clamp_magnitude(value, REAL_MAX));
}

static void NAMED(load_parameter)(const qp_tensor *tensor, qp_role role, int64_t first, int count,
                                  real *out) {
    const qp_parameter *parameter = &tensor->params[role];
    if (parameter->nested) {
        CACHE_ALIGNED float decoded[TILE_GROUPS + TILE_SLACK];
        decode_float(parameter->nested, first, count, FLT_MAX, decoded);
        for (int i = 0; i < count; i++)
            out[i] = decoded[i];
    } else if (parameter->array.storage) {
        NAMED(convert)(&parameter->array, first, count, out);
    } else {
        real value = NAMED(scalar_parameter)(tensor, role);
        for (int i = 0; i < count; i++)
            out[i] = value;
    }
}

static void NAMED(load_wide_codes)(qp_planes codes, int count, real *out) {
    enum { STEP = TILE / 8 };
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
                out[first + i] = (real)tile.narrow[i];
        else
            for (int i = 0; i < length; i++)
                out[first + i] =
                    codes.type.is_signed ? (real)tile.wide[i] : (real)(uint64_t)tile.wide[i];
    }
}

/* level(code), for all but plain codes of up to 8 bits. */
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
    NAMED(load_wide_codes)(codes, count, out);
    real span = (real)(UINT64_C(1) << tensor->dropped);
    for (int i = 0; tensor->dropped && i < count; i++)
        out[i] = QP_DROPPED_LEVEL(out[i], span);
}

/* Each group's last vector runs into the next group, which then overwrites it. */
QP_INLINE void NAMED(apply)(const void *levels, level_form form, const group_walk *start, int count,
                            real (*params)[TILE_GROUPS], real limit, real *out) {
    group_walk walk = *start;
    for (int at = 0, group = 0; at < count; group++) {
        int end = at + (int)qp_min(walk_next(&walk), count - at);
        real scale = params[QP_SCALE][group], bias = params[QP_BIAS][group];
        real offset = params[QP_OFFSET][group];
        do {
            vreal level = form == REALS ? (vreal)vbyte_load((const real *)levels + at)
                                        : NAMED(load_codes)((const uint8_t *)levels + at,
                                                            form == SIGNED_BYTES);
            vbyte_store(out + at,
                        (vbyte)NAMED(saturate)(QP_DECODE(level, scale, bias, offset), limit));
            at += VECTOR_BYTES / sizeof(real);
        } while (at < end);
        at = end;
    }
}

static void NAMED(decode_groups)(const qp_tensor *tensor, int64_t first, int count,
                                 const group_walk *walk, real (*params)[TILE_GROUPS], real limit,
                                 real *out) {
    qp_planes codes = qp_planes_from(tensor->planes, first);
    CACHE_ALIGNED uint8_t bytes[TILE + TILE_SLACK];
    if (codes.type.bits > 8 || tensor->levels.storage || tensor->dropped) {
        CACHE_ALIGNED real levels[TILE + TILE_SLACK];
        NAMED(load_levels)(tensor, codes, count, bytes, levels);
        memset(levels + count, 0, VECTOR_BYTES);
        NAMED(apply)(levels, REALS, walk, count, params, limit, out);
        return;
    }
    cpu_unpack_bytes(codes, count, bytes);
    memset(bytes + count, 0, VECTOR_BYTES);
    if (codes.type.is_signed)
        NAMED(apply)(bytes, SIGNED_BYTES, walk, count, params, limit, out);
    else
        NAMED(apply)(bytes, UNSIGNED_BYTES, walk, count, params, limit, out);
}

/* Up to TILE values, no larger than `limit`. It may write TILE_SLACK more. */
static void NAMED(decode)(const qp_tensor *tensor, int64_t first, int count, real limit,
                          real *out) {
    qp_grouping groups = tensor->groups;
    if (!groups.size)
        groups = (qp_grouping){0, tensor->shape.size, tensor->shape.size, {1, 1}};
    for (int64_t end = first + count; first < end;) {
        int64_t group = qp_group_of(&groups, first);
        int group_count = (int)qp_min(qp_group_of(&groups, end - 1) - group + 1, TILE_GROUPS);
        int length = (int)(qp_min(qp_group_start(&groups, group + group_count), end) - first);
        CACHE_ALIGNED real params[QP_ROLE_END][TILE_GROUPS];
        for (qp_role role = 0; role < QP_ROLE_END; role++)
            NAMED(load_parameter)(tensor, role, group, group_count, params[role]);
        group_walk walk = walk_from(&groups, first);
        NAMED(decode_groups)(tensor, first, length, &walk, params, limit, out);
        first += length;
        out += length;
    }
}

#undef real
#undef vreal
#undef REAL_MAX
#undef NAMED
