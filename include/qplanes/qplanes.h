/* qplanes: low-bit tensors as bit planes, saved in HDF5.
 *
 * These rules hold for every call:
 * - A call that can fail returns a qp_status and fills the caller's qp_error, which may be NULL.
 *   It never prints or aborts, and a failure leaves its inputs and the user's files as they were.
 * - The caller owns what comes back through a `**out`, and every `_free` accepts NULL.
 * - Threads may share an object as long as they only pass it as const.
 * - An options pointer may be NULL, and a zero field means the default. See QP_OPTIONS.
 */
#ifndef QPLANES_QPLANES_H
#define QPLANES_QPLANES_H

#include <qplanes/arrange.h>
#include <qplanes/base.h>
#include <qplanes/codec.h>
#include <qplanes/compute.h>
#include <qplanes/convert.h>
#include <qplanes/device.h>
#include <qplanes/file.h>
#include <qplanes/linear.h>
#include <qplanes/result.h>
#include <qplanes/tensor.h>

#endif
