/* A thread gives one result, by counting the ones that each pair of planes has in common. */
#ifndef QP_CUDA_MATMUL_H
#define QP_CUDA_MATMUL_H

#include "cuda/words.h"

#include "core/jobs.h"

QP_INLINE uint64_t plane_weight(qp_code_type type, int p) {
    return (type.is_signed && p == type.bits - 1 ? UINT64_MAX : 1) << p;
}

QP_INLINE uint64_t differences_in(qp_planes a, qp_planes b, int64_t at, uint32_t mask) {
    uint32_t differ = 0;
    for (int p = 0; p < a.type.bits; p++)
        differ |= load_bits(a, p, at) ^ load_bits(b, p, at);
    return (uint64_t)__builtin_popcount(differ & mask);
}

QP_INLINE uint64_t products_in(qp_planes a, qp_planes b, int64_t at, uint32_t mask, int bits) {
    uint64_t sum = 0;
    for (int i = 0; i < a.type.bits; i++) {
        uint32_t own = load_bits(a, i, at) & mask;
        for (int j = 0; own && j < b.type.bits && i + j < bits; j++)
            sum += plane_weight(a.type, i) * plane_weight(b.type, j) *
                   (uint64_t)__builtin_popcount(own & load_bits(b, j, at));
    }
    return sum;
}

QP_INLINE uint64_t matmul_element(const qp_matmul_job *job, int64_t i) {
    int64_t batch = i / job->n / job->m;
    qp_planes a = qp_planes_from(job->a, batch * job->a_step + i / job->n % job->m * job->k);
    qp_planes b = qp_planes_from(job->b, batch * job->b_step + i % job->n * job->k);
    uint64_t sum = 0;
    for (int64_t at = 0; at < job->k; at += WORD_BITS)
        sum += job->hamming ? differences_in(a, b, at, first_bits(job->k - at))
                            : products_in(a, b, at, first_bits(job->k - at), job->out.type.bits);
    return sum;
}

#endif
