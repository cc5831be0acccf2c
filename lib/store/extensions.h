/* What other programs have added to a tensor, under names that begin with x_. */
#ifndef QP_STORE_EXTENSIONS_H
#define QP_STORE_EXTENSIONS_H

#include "store/hdf5_access.h"

/* From one group to another, inside QP_ENTER_HDF5. */
qp_status qp_copy_extensions(hid_t from, hid_t to, qp_error *error);

#endif
