/* Stands in for the compiler's header, so that the AVX-512 kernels run on a processor with AVX2. */
#ifndef QP_TESTS_SIMDE_IMMINTRIN_H
#define QP_TESTS_SIMDE_IMMINTRIN_H

#undef __AVX512BW__
#include_next <immintrin.h>

#define SIMDE_ENABLE_NATIVE_ALIASES
#include <simde/x86/avx512.h>

#define __m512 simde__m512
#define __m512i simde__m512i

/* SIMDe 0.7.4 misspells this alias, and lacks the rest. */
#undef _mm512_madd_epi16
#define _mm512_madd_epi16 simde_mm512_madd_epi16

#define HALVES(convert, type, from)                                                                \
    __extension__({                                                                                \
        union {                                                                                    \
            __typeof__(convert(from, 0)) halves[2];                                                \
            type whole;                                                                            \
        } both = {{convert(from, 0), convert(from, 1)}};                                           \
        both.whole;                                                                                \
    })
#define HALF_OF(type, from, i)                                                                     \
    ((union {                                                                                      \
        __typeof__(from) whole;                                                                    \
        type halves[2];                                                                            \
    }){from})                                                                                      \
        .halves[i]

#define SIGNED_LANES(from, i) _mm256_cvtepi8_epi32(_mm_srli_si128(from, 8 * (i)))
#define UNSIGNED_LANES(from, i) _mm256_cvtepu8_epi32(_mm_srli_si128(from, 8 * (i)))
#define WIDENED(from, i) _mm256_cvtph_ps(HALF_OF(__m128i, from, i))
#define NARROWED(from, i) _mm256_cvtps_ph(HALF_OF(__m256, from, i), _MM_FROUND_TO_NEAREST_INT)

#undef _mm512_cvtps_ph
#define _mm512_cvtepi8_epi32(from) HALVES(SIGNED_LANES, __m512i, from)
#define _mm512_cvtepu8_epi32(from) HALVES(UNSIGNED_LANES, __m512i, from)
#define _mm512_cvtph_ps(from) HALVES(WIDENED, __m512, from)
#define _mm512_cvtps_ph(from, rounding) HALVES(NARROWED, __m256i, from)
#define _mm512_stream_si512 _mm512_store_si512
#define _mm512_maskz_loadu_epi8 load_masked_bytes
#define _mm512_mask_storeu_epi8 store_masked_bytes

static inline void copy_masked_bytes(void *to, const void *from, uint64_t mask) {
    for (int i = 0; i < 64; i++)
        if (mask >> i & 1)
            ((char *)to)[i] = ((const char *)from)[i];
}

static inline __m512i load_masked_bytes(uint64_t mask, const void *from) {
    __m512i value = {0};
    copy_masked_bytes(&value, from, mask);
    return value;
}

static inline void store_masked_bytes(void *to, uint64_t mask, __m512i value) {
    copy_masked_bytes(to, &value, mask);
}

#endif
