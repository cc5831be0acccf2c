/* Part of vector.h: SSE2 or NEON, in plain C wherever compilers do well with that. */
#ifdef __SSE2__
#include <emmintrin.h>
#else
#include <arm_neon.h>
#endif

/* Partial counts are bytes. */
enum {
    MOST_ONES_STEPS = 31,
    MOST_PARTIAL_PRODUCT = INT32_MAX,
    DOT_UNSIGNED_BITS = 8,
    FEWEST_TRANSPOSED_BITS = 1,
    POPCOUNT_HISTOGRAM_BITS = 4
};

typedef vint vproducts;

QP_INLINE vfloat vfloat_min(vfloat a, vfloat b) {
    return vfloat_select(a < b, a, b);
}

QP_INLINE vfloat vfloat_max(vfloat a, vfloat b) {
    return vfloat_select(a > b, a, b);
}

QP_INLINE vfloat vfloat_round(vfloat value) {
    /* A sum of this size has no bits left for a fraction. */
    vint sign = (vint)value & INT32_MIN;
    return (vfloat)((vint)((value + 0x1.8p23F) - 0x1.8p23F) | sign);
}

QP_INLINE vfloat vfloat_multiply_add(vfloat a, vfloat b, vfloat c) {
#ifdef __SSE2__
    return a * b + c;
#else
    return (vfloat)vfmaq_f32((float32x4_t)c, (float32x4_t)a, (float32x4_t)b);
#endif
}

QP_INLINE float vfloat_sum(vfloat values) {
    return values[0] + values[2] + (values[1] + values[3]);
}

QP_INLINE vfloat vfloat_zip_low(vfloat a, vfloat b) {
    return (vfloat){a[0], b[0], a[1], b[1]};
}

QP_INLINE vfloat vfloat_zip_high(vfloat a, vfloat b) {
    return (vfloat){a[2], b[2], a[3], b[3]};
}

QP_INLINE vshort vshort_clamp(vshort value, int16_t top) {
    vshort above = value > top;
    return (above & top) | (~above & (value > 0) & value);
}

#ifdef __SSE2__
QP_INLINE vshort vshort_multiply_high(vshort a, int16_t b) {
    return (vshort)_mm_mulhi_epi16((__m128i)a, _mm_set1_epi16(b));
}

QP_INLINE vint vshort_dot_pairs(vshort a, vshort b) {
    return (vint)_mm_madd_epi16((__m128i)a, (__m128i)b);
}
#else
QP_INLINE vshort vshort_multiply_high(vshort a, int16_t b) {
    int16x8_t high = vqdmulhq_n_s16((int16x8_t)a, b);
    return (vshort)high >> 1;
}

QP_INLINE vint vshort_dot_pairs(vshort a, vshort b) {
    int16x8_t x = (int16x8_t)a, y = (int16x8_t)b;
    return (vint)vpaddq_s32(vmull_s16(vget_low_s16(x), vget_low_s16(y)), vmull_high_s16(x, y));
}
#endif

QP_INLINE vint vint_load_bytes(const uint8_t *from, bool is_signed) {
    vint codes = {from[0], from[1], from[2], from[3]};
    return is_signed ? (codes ^ 0x80) - 0x80 : codes;
}

QP_INLINE void vbyte_to_planes(vbyte codes, int count, uint8_t *planes, int64_t stride) {
    for (int p = 0; p < count; p++) {
        /* The product gathers the low bits of eight bytes in its top byte, the first highest. */
        vword bits = ((vword)codes >> p) & 0x0101010101010101;
        planes[p * stride] = bits[0] * 0x8040201008040201 >> 56;
        planes[p * stride + 1] = bits[1] * 0x8040201008040201 >> 56;
    }
}

QP_INLINE vbyte vbyte_from_planes(const uint8_t *planes, int64_t stride, int count,
                                  uint8_t top_weight) {
    const uint64_t spread = 0x0101010101010101;
    const vbyte own_bit = (vbyte)(vword){0x0102040810204080, 0x0102040810204080};
    vbyte codes = {0};
    for (int p = 0; p < count; p++) {
        vbyte bytes = (vbyte)(vword){planes[p * stride] * spread, planes[p * stride + 1] * spread};
        uint8_t weight = p == count - 1 ? top_weight : 1 << p;
        codes |= (vbyte)((bytes & own_bit) == own_bit) & weight;
    }
    return codes;
}

QP_INLINE void vbyte_stream(void *to, vbyte value) {
    vbyte_store(to, value);
}

QP_INLINE void vbyte_fence(void) {}

QP_INLINE vbyte vbyte_reverse(vbyte value) {
    vword halves = (vword)value;
    return (vbyte)(vword){__builtin_bswap64(halves[1]), __builtin_bswap64(halves[0])};
}

QP_INLINE bool vword_any(vword value) {
    return value[0] | value[1];
}

QP_INLINE vbyte vbyte_zip_low(vbyte a, vbyte b) {
    return __builtin_shufflevector(a, b, 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
}

QP_INLINE vbyte vbyte_zip_high(vbyte a, vbyte b) {
    return __builtin_shufflevector(a, b, 8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15,
                                   31);
}

QP_INLINE vbyte vbyte_load_parts(const uint8_t *from, int64_t pitch) {
    (void)pitch;
    return vbyte_load(from);
}

QP_INLINE void vbyte_store_parts(uint8_t *to, int64_t pitch, vbyte value) {
    (void)pitch;
    vbyte_store(to, value);
}

#ifdef __SSE2__
QP_INLINE vword vword_add_common_ones(vword partial, vword a, vword b) {
    vword value = a & b;
    value -= value >> 1 & 0x5555555555555555;
    value = (value & 0x3333333333333333) + (value >> 2 & 0x3333333333333333);
    return partial + ((value + (value >> 4)) & 0x0f0f0f0f0f0f0f0f);
}

QP_INLINE vword vword_widen_ones(vword partial) {
    return (vword)_mm_sad_epu8((__m128i)partial, _mm_setzero_si128());
}
#else
QP_INLINE vword vword_add_common_ones(vword partial, vword a, vword b) {
    return partial + (vword)vcntq_u8((uint8x16_t)(a & b));
}

QP_INLINE vword vword_widen_ones(vword partial) {
    return (vword)vpaddlq_u32(vpaddlq_u16(vpaddlq_u8((uint8x16_t)partial)));
}
#endif

QP_INLINE vint vproducts_widen(vproducts partial) {
    return partial;
}

QP_INLINE vproducts vproducts_add(vproducts partial, vbyte unsigned_bytes, vbyte signed_bytes) {
    vshort a = (vshort)unsigned_bytes, b = (vshort)signed_bytes;
    vshort even_b = (vshort)((vword)b << 8) >> 8;
    return partial + vshort_dot_pairs(a & 0xff, even_b) + vshort_dot_pairs(a >> 8 & 0xff, b >> 8);
}
