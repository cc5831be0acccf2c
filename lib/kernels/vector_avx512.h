/* Part of vector.h. */
#include <immintrin.h>

#define VECTOR_HAS_FLOAT16
#define VECTOR_HAS_MASKS

enum {
    MOST_ONES_STEPS = INT16_MAX,
    MOST_PARTIAL_PRODUCT = INT32_MAX,
    DOT_UNSIGNED_BITS = 8,
    FEWEST_TRANSPOSED_BITS = 9,
    POPCOUNT_HISTOGRAM_BITS = 8
};

typedef vint vproducts;

QP_INLINE vfloat vfloat_min(vfloat a, vfloat b) {
    return _mm512_min_ps(a, b);
}

QP_INLINE vfloat vfloat_max(vfloat a, vfloat b) {
    return _mm512_max_ps(a, b);
}

QP_INLINE vfloat vfloat_round(vfloat value) {
    return _mm512_roundscale_ps(value, _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC);
}

QP_INLINE vfloat vfloat_multiply_add(vfloat a, vfloat b, vfloat c) {
    return _mm512_fmadd_ps(a, b, c);
}

QP_INLINE float vfloat_sum(vfloat values) {
    __m256 half = __builtin_shufflevector(values, values, 0, 1, 2, 3, 4, 5, 6, 7) +
                  __builtin_shufflevector(values, values, 8, 9, 10, 11, 12, 13, 14, 15);
    __m128 quarter = _mm256_castps256_ps128(half) + _mm256_extractf128_ps(half, 1);
    return quarter[0] + quarter[2] + (quarter[1] + quarter[3]);
}

QP_INLINE vfloat zip_from(vfloat a, vfloat b, int first) {
    vint order = {0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23};
    return _mm512_permutex2var_ps(a, (__m512i)(order + first), b);
}

QP_INLINE vfloat vfloat_zip_low(vfloat a, vfloat b) {
    return zip_from(a, b, 0);
}

QP_INLINE vfloat vfloat_zip_high(vfloat a, vfloat b) {
    return zip_from(a, b, LANES / 2);
}

QP_INLINE vshort vshort_clamp(vshort value, int16_t top) {
    __m512i positive = _mm512_max_epi16((__m512i)value, _mm512_setzero_si512());
    return (vshort)_mm512_min_epi16(positive, _mm512_set1_epi16(top));
}

QP_INLINE vshort vshort_multiply_high(vshort a, int16_t b) {
    return (vshort)_mm512_mulhi_epi16((__m512i)a, _mm512_set1_epi16(b));
}

QP_INLINE vint vshort_dot_pairs(vshort a, vshort b) {
    return (vint)_mm512_madd_epi16((__m512i)a, (__m512i)b);
}

QP_INLINE vint vint_load_bytes(const uint8_t *from, bool is_signed) {
    __m128i bytes = _mm_loadu_si128((const void *)from);
    return (vint)(is_signed ? _mm512_cvtepi8_epi32(bytes) : _mm512_cvtepu8_epi32(bytes));
}

QP_INLINE vfloat vfloat_load_float16(const uint16_t *from) {
    return _mm512_cvtph_ps(_mm256_loadu_si256((const void *)from));
}

QP_INLINE void vfloat_store_float16(uint16_t *to, vfloat value) {
    _mm256_storeu_si256((void *)to, _mm512_cvtps_ph(value, _MM_FROUND_TO_NEAREST_INT));
}

/* A plane's first element is the high bit of a byte, and a mask's is the low bit. */
QP_INLINE __m512i reverse_eights(__m512i bytes) {
    __m128i order = _mm_set_epi64x(0x08090a0b0c0d0e0f, 0x0001020304050607);
    return _mm512_shuffle_epi8(bytes, _mm512_broadcast_i32x4(order));
}

QP_INLINE void vbyte_to_planes(vbyte codes, int count, uint8_t *planes, int64_t stride) {
    __m512i reversed = reverse_eights((__m512i)codes);
    for (int p = 0; p < count; p++) {
        uint64_t bits = _mm512_test_epi8_mask(reversed, _mm512_set1_epi8((char)(1 << p)));
        memcpy(planes + p * stride, &bits, sizeof bits);
    }
}

QP_INLINE vbyte vbyte_from_planes(const uint8_t *planes, int64_t stride, int count,
                                  uint8_t top_weight) {
    __m512i codes = _mm512_setzero_si512();
    for (int p = 0; p < count; p++) {
        uint64_t bits;
        memcpy(&bits, planes + p * stride, sizeof bits);
        __m512i weight = _mm512_set1_epi8((char)(p == count - 1 ? top_weight : 1 << p));
        codes = _mm512_mask_add_epi8(codes, bits, codes, weight);
    }
    return (vbyte)reverse_eights(codes);
}

QP_INLINE void vbyte_stream(void *to, vbyte value) {
    _mm512_stream_si512(to, (__m512i)value);
}

QP_INLINE void vbyte_fence(void) {
    _mm_sfence();
}

QP_INLINE vbyte vbyte_load_first(const void *from, int count) {
    return (vbyte)_mm512_maskz_loadu_epi8(_bzhi_u64(UINT64_MAX, count), from);
}

QP_INLINE void vbyte_store_first(void *to, vbyte value, int count) {
    _mm512_mask_storeu_epi8(to, _bzhi_u64(UINT64_MAX, count), (__m512i)value);
}

QP_INLINE vbyte vbyte_reverse(vbyte value) {
    return (vbyte)_mm512_permutexvar_epi64(_mm512_set_epi64(0, 1, 2, 3, 4, 5, 6, 7),
                                           reverse_eights((__m512i)value));
}

QP_INLINE bool vword_any(vword value) {
    return _mm512_test_epi32_mask((__m512i)value, (__m512i)value) != 0;
}

QP_INLINE vbyte vbyte_zip_low(vbyte a, vbyte b) {
    return (vbyte)_mm512_unpacklo_epi8((__m512i)a, (__m512i)b);
}

QP_INLINE vbyte vbyte_zip_high(vbyte a, vbyte b) {
    return (vbyte)_mm512_unpackhi_epi8((__m512i)a, (__m512i)b);
}

QP_INLINE vbyte vbyte_load_parts(const uint8_t *from, int64_t pitch) {
    __m512i value = _mm512_castsi128_si512(_mm_loadu_si128((const void *)from));
    value = _mm512_inserti32x4(value, _mm_loadu_si128((const void *)(from + pitch)), 1);
    value = _mm512_inserti32x4(value, _mm_loadu_si128((const void *)(from + 2 * pitch)), 2);
    return (vbyte)_mm512_inserti32x4(value, _mm_loadu_si128((const void *)(from + 3 * pitch)), 3);
}

QP_INLINE void vbyte_store_parts(uint8_t *to, int64_t pitch, vbyte value) {
    _mm_storeu_si128((void *)to, _mm512_castsi512_si128((__m512i)value));
    _mm_storeu_si128((void *)(to + pitch), _mm512_extracti32x4_epi32((__m512i)value, 1));
    _mm_storeu_si128((void *)(to + 2 * pitch), _mm512_extracti32x4_epi32((__m512i)value, 2));
    _mm_storeu_si128((void *)(to + 3 * pitch), _mm512_extracti32x4_epi32((__m512i)value, 3));
}

QP_INLINE vword vword_add_common_ones(vword partial, vword a, vword b) {
    return partial + (vword)_mm512_popcnt_epi64((__m512i)(a & b));
}

QP_INLINE vword vword_widen_ones(vword partial) {
    return partial;
}

QP_INLINE vproducts vproducts_add(vproducts partial, vbyte unsigned_bytes, vbyte signed_bytes) {
    return (vint)_mm512_dpbusd_epi32((__m512i)partial, (__m512i)unsigned_bytes,
                                     (__m512i)signed_bytes);
}

QP_INLINE vint vproducts_widen(vproducts partial) {
    return partial;
}
