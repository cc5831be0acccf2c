#include "core/jobs.h"

bool qp_copy_simplify(qp_copy_job *job) {
    qp_axis *axes = job->axes;
    int sorted = 0;
    for (int i = 0; i < job->ndim; i++) {
        qp_axis axis = axes[i];
        if (axis.length == 0)
            return false;
        if (axis.length == 1)
            continue;
        if (axis.to < 0) {
            job->from.offset += (axis.length - 1) * axis.from;
            job->to.offset += (axis.length - 1) * axis.to;
            axis = (qp_axis){axis.length, -axis.from, -axis.to};
        }
        int at = sorted++;
        for (; at && axes[at - 1].to < axis.to; at--)
            axes[at] = axes[at - 1];
        axes[at] = axis;
    }
    if (!sorted)
        axes[sorted++] = (qp_axis){1, 1, 1};
    job->ndim = 1;
    for (int i = 1; i < sorted; i++) {
        qp_axis *last = &axes[job->ndim - 1], axis = axes[i];
        if (last->from == axis.from * axis.length && last->to == axis.to * axis.length)
            *last = (qp_axis){last->length * axis.length, axis.from, axis.to};
        else
            axes[job->ndim++] = axis;
    }
    return true;
}
