/* Random numbers that are a function of a seed and a position. The normal ones use no libm, whose
 * last bits differ between systems. */
#ifndef QP_KERNELS_RANDOM_H
#define QP_KERNELS_RANDOM_H

#include "core/jobs.h"
#include "kernels/floats.h"

/* Number `position` of SplitMix64's stream from `key`. */
QP_INLINE uint64_t random_at(uint64_t key, uint64_t position) {
    uint64_t bits = key + (position + 1) * 0x9e3779b97f4a7c15;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    return bits ^ bits >> 31;
}

/* Each element draws from two streams. */
QP_INLINE uint64_t random_draw(uint64_t seed, int stream, int64_t element) {
    return random_at(random_at(seed, stream), element);
}

/* From 0 to a span below 2^32. With 32 spare bits, no value's chance is off by 2^-32 of itself. */
QP_INLINE uint64_t random_narrow(uint64_t seed, int64_t element, uint32_t span) {
    uint64_t bits = random_draw(seed, 0, element), high = bits >> 32, low = (uint32_t)bits;
    return (high * span + high + ((low * span + low) >> 32)) >> 32;
}

QP_INLINE uint64_t random_wide(uint64_t seed, int64_t element, uint64_t span) {
    unsigned __int128 high = random_draw(seed, 0, element), low = random_draw(seed, 1, element);
    return (high * span + high + ((low * span + low) >> 64)) >> 64;
}

/* Where every code of a type is as likely, so is every bit: these are eight bytes of one plane. */
QP_INLINE uint64_t random_plane(uint64_t seed, int plane, int64_t eight_bytes) {
    return random_draw(seed, 2 + plane, eight_bytes);
}

QP_INLINE bool draws_planes(const qp_random_job *job) {
    return job->distribution == QP_UNIFORM && job->span == UINT64_MAX >> (64 - job->out.type.bits);
}

/* A multiple of 2^-52, from 0 to just under 1. */
QP_INLINE double random_fraction(uint64_t seed, int stream, int64_t element) {
    return double_from_bits(bits_of_double(1) | random_draw(seed, stream, element) >> 12) - 1;
}

/* With x = m * 2^e and m within a factor of sqrt(2) of 1, log(m) is 2 atanh((m - 1) / (m + 1)). */
QP_INLINE double logarithm(double x) {
    uint64_t exponent = (bits_of_double(x) + 0x00095f619980c433) >> 52;
    double m = double_from_bits(bits_of_double(x) - ((exponent - 1023) << 52));
    double e = double_from_bits(bits_of_double(0x1p52) | exponent) - (0x1p52 + 1023);
    double t = (m - 1) / (m + 1), series = 0;
    QP_UNROLL
    for (int power = 15; power > 0; power -= 2)
        series = series * (t * t) + 2.0 / power;
    return e * 0.6931471805599453 + t * series;
}

/* For angles up to a quarter turn. */
QP_INLINE double sine(double angle) {
    double series = 1;
    QP_UNROLL
    for (int power = 17; power > 1; power -= 2)
        series = 1 - series * (angle * angle) * (1.0 / (power * (power - 1)));
    return angle * series;
}

/* Box and Muller's method, rounded to an integer of magnitude below 2^51. */
QP_INLINE uint64_t random_rounded_normal(uint64_t seed, int64_t element, double mean,
                                         double deviation) {
    double radius = __builtin_sqrt(-2 * logarithm(1 - random_fraction(seed, 0, element)));
    double angle = (random_fraction(seed, 1, element) - 0.5) * 3.141592653589793;
    return bits_of_double(mean + deviation * (radius * sine(angle)) + 0x1.8p52) -
           bits_of_double(0x1.8p52);
}

QP_INLINE uint64_t random_element(const qp_random_job *job, int64_t element) {
    if (job->distribution == QP_NORMAL)
        return random_rounded_normal(job->seed, element, job->mean, job->deviation);
    if (job->distribution == QP_BERNOULLI)
        return random_fraction(job->seed, 0, element) < job->mean;
    if (!draws_planes(job))
        return job->low + (job->span <= UINT32_MAX
                               ? random_narrow(job->seed, element, (uint32_t)job->span)
                               : random_wide(job->seed, element, job->span));
    uint64_t code = 0;
    for (int p = 0; p < job->out.type.bits; p++)
        code |= (random_plane(job->seed, p, element / 64) >> (element % 64 ^ 7) & 1) << p;
    return code;
}

#endif
