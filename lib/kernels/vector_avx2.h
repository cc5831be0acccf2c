/* Part of vector.h. */
#include <immintrin.h>

#define VECTOR_HAS_FLOAT16
#define VECTOR_HAS_TOTALS

/* Partial counts are bytes, and partial products have 16 bits. */
enum {
    MOST_ONES_STEPS = 31,
    MOST_PARTIAL_PRODUCT = INT16_MAX,
    DOT_UNSIGNED_BITS = 7,
    FEWEST_TRANSPOSED_BITS = 3,
    POPCOUNT_HISTOGRAM_BITS = 6
};

typedef vshort vproducts;

QP_INLINE vfloat vfloat_min(vfloat a, vfloat b) {
    return _mm256_min_ps(a, b);
}

QP_INLINE vfloat vfloat_max(vfloat a, vfloat b) {
    return _mm256_max_ps(a, b);
}

QP_INLINE vfloat vfloat_round(vfloat value) {
    return _mm256_round_ps(value, _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC);
}

QP_INLINE vfloat vfloat_multiply_add(vfloat a, vfloat b, vfloat c) {
    return _mm256_fmadd_ps(a, b, c);
}

QP_INLINE float vfloat_sum(vfloat values) {
    __m128 half = _mm256_castps256_ps128(values) + _mm256_extractf128_ps(values, 1);
    half += _mm_movehl_ps(half, half);
    return half[0] + half[1];
}

QP_INLINE vfloat vfloat_zip_low(vfloat a, vfloat b) {
    return _mm256_permute2f128_ps(_mm256_unpacklo_ps(a, b), _mm256_unpackhi_ps(a, b), 0x20);
}

QP_INLINE vfloat vfloat_zip_high(vfloat a, vfloat b) {
    return _mm256_permute2f128_ps(_mm256_unpacklo_ps(a, b), _mm256_unpackhi_ps(a, b), 0x31);
}

QP_INLINE vshort vshort_clamp(vshort value, int16_t top) {
    __m256i positive = _mm256_max_epi16((__m256i)value, _mm256_setzero_si256());
    return (vshort)_mm256_min_epi16(positive, _mm256_set1_epi16(top));
}

QP_INLINE vshort vshort_multiply_high(vshort a, int16_t b) {
    return (vshort)_mm256_mulhi_epi16((__m256i)a, _mm256_set1_epi16(b));
}

QP_INLINE vint vshort_dot_pairs(vshort a, vshort b) {
    return (vint)_mm256_madd_epi16((__m256i)a, (__m256i)b);
}

QP_INLINE vint vint_load_bytes(const uint8_t *from, bool is_signed) {
    __m128i bytes = _mm_loadl_epi64((const void *)from);
    return (vint)(is_signed ? _mm256_cvtepi8_epi32(bytes) : _mm256_cvtepu8_epi32(bytes));
}

QP_INLINE vfloat vfloat_load_float16(const uint16_t *from) {
    return _mm256_cvtph_ps(_mm_loadu_si128((const void *)from));
}

QP_INLINE void vfloat_store_float16(uint16_t *to, vfloat value) {
    _mm_storeu_si128((void *)to, _mm256_cvtps_ph(value, _MM_FROUND_TO_NEAREST_INT));
}

/* A plane's first element is the high bit of a byte, and a mask's is the low bit. */
QP_INLINE __m256i reverse_eights(__m256i bytes) {
    __m128i order = _mm_set_epi64x(0x08090a0b0c0d0e0f, 0x0001020304050607);
    return _mm256_shuffle_epi8(bytes, _mm256_broadcastsi128_si256(order));
}

QP_INLINE void vbyte_to_planes(vbyte codes, int count, uint8_t *planes, int64_t stride) {
    __m256i reversed = reverse_eights((__m256i)codes);
    for (int p = 0; p < count; p++) {
        int32_t bits = _mm256_movemask_epi8(_mm256_slli_epi64(reversed, 7 - p));
        memcpy(planes + p * stride, &bits, sizeof bits);
    }
}

QP_INLINE vbyte vbyte_from_planes(const uint8_t *planes, int64_t stride, int count,
                                  uint8_t top_weight) {
    const __m256i spread =
        _mm256_set_epi64x(0x0303030303030303, 0x0202020202020202, 0x0101010101010101, 0);
    const vbyte own_bit = (vbyte)_mm256_set1_epi64x(0x0102040810204080);
    vbyte codes = {0};
    for (int p = 0; p < count; p++) {
        int32_t bits;
        memcpy(&bits, planes + p * stride, sizeof bits);
        vbyte bytes = (vbyte)_mm256_shuffle_epi8(_mm256_set1_epi32(bits), spread);
        uint8_t weight = p == count - 1 ? top_weight : 1 << p;
        codes |= (vbyte)((bytes & own_bit) == own_bit) & weight;
    }
    return codes;
}

QP_INLINE void vbyte_stream(void *to, vbyte value) {
    _mm256_stream_si256(to, (__m256i)value);
}

QP_INLINE void vbyte_fence(void) {
    _mm_sfence();
}

QP_INLINE vbyte vbyte_reverse(vbyte value) {
    return (vbyte)_mm256_permute4x64_epi64(reverse_eights((__m256i)value), 0x1b);
}

QP_INLINE bool vword_any(vword value) {
    return !_mm256_testz_si256((__m256i)value, (__m256i)value);
}

QP_INLINE vbyte vbyte_zip_low(vbyte a, vbyte b) {
    return (vbyte)_mm256_unpacklo_epi8((__m256i)a, (__m256i)b);
}

QP_INLINE vbyte vbyte_zip_high(vbyte a, vbyte b) {
    return (vbyte)_mm256_unpackhi_epi8((__m256i)a, (__m256i)b);
}

QP_INLINE vbyte vbyte_load_parts(const uint8_t *from, int64_t pitch) {
    return (vbyte)_mm256_loadu2_m128i((const void *)(from + pitch), (const void *)from);
}

QP_INLINE void vbyte_store_parts(uint8_t *to, int64_t pitch, vbyte value) {
    _mm256_storeu2_m128i((void *)(to + pitch), (void *)to, (__m256i)value);
}

/* Masking `a` alone lets a caller's loop share that work between several `b`. */
QP_INLINE vword vword_add_common_ones(vword partial, vword a, vword b) {
    __m256i ones =
        _mm256_broadcastsi128_si256(_mm_setr_epi8(0, 1, 1, 2, 1, 2, 2, 3, 1, 2, 2, 3, 2, 3, 3, 4));
    vword low_bits = (vword)((vbyte){0} + 15), a_low = a & low_bits, a_high = a >> 4 & low_bits;
    vword low = (vword)_mm256_shuffle_epi8(ones, (__m256i)(a_low & b));
    vword high = (vword)_mm256_shuffle_epi8(ones, (__m256i)(a_high & b >> 4));
    return partial + low + high;
}

QP_INLINE vword vword_widen_ones(vword partial) {
    return (vword)_mm256_sad_epu8((__m256i)partial, _mm256_setzero_si256());
}

QP_INLINE vproducts vproducts_add(vproducts partial, vbyte unsigned_bytes, vbyte signed_bytes) {
    /* Otherwise the compiler loads an operand again for each product that it is in. */
    __asm__("" : "+x"(signed_bytes));
    return partial + (vshort)_mm256_maddubs_epi16((__m256i)unsigned_bytes, (__m256i)signed_bytes);
}

QP_INLINE vint vproducts_widen(vproducts partial) {
    return vshort_dot_pairs(partial, (vshort){0} + 1);
}

QP_INLINE vint add_neighbours(vint a, vint b) {
    return (vint)_mm256_shuffle_ps((vfloat)a, (vfloat)b, 0x88) +
           (vint)_mm256_shuffle_ps((vfloat)a, (vfloat)b, 0xdd);
}

QP_INLINE vint vint_totals(vint sums[LANES]) {
    __m256i low =
        (__m256i)add_neighbours(add_neighbours(sums[0], sums[1]), add_neighbours(sums[2], sums[3]));
    __m256i high =
        (__m256i)add_neighbours(add_neighbours(sums[4], sums[5]), add_neighbours(sums[6], sums[7]));
    return (vint)_mm256_blend_epi32(low, high, 0xf0) +
           (vint)_mm256_permute2x128_si256(low, high, 0x21);
}
