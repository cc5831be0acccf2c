#ifndef QP_TESTS_ALLOCATOR_H
#define QP_TESTS_ALLOCATOR_H

#include <stdbool.h>

extern struct allocator {
    _Atomic long allowed, refused; /* negative allows any number */
    _Atomic long live, peak;       /* in bytes */
} allocator;

/* Counts one request against `allowed`. */
bool allocator_refuses(void);

#endif
