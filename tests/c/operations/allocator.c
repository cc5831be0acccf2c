/* The linker sends the library's allocations here. */
#include "allocator.h"

#include <errno.h>
#include <malloc.h>
#include <string.h>

struct allocator allocator = {.allowed = -1};

// NOLINTBEGIN(*-reserved-identifier,cert-dcl*): the linker chooses these names
void *__real_malloc(size_t nbytes);
void *__real_calloc(size_t count, size_t size);
int __real_posix_memalign(void **out, size_t alignment, size_t nbytes);
void __real_free(void *memory);

bool allocator_refuses(void) {
    bool refusing = allocator.allowed >= 0 && allocator.allowed-- == 0;
    allocator.refused += refusing;
    return refusing;
}

static void *counted(void *memory) {
    allocator.live += (long)malloc_usable_size(memory);
    long live = allocator.live;
    if (live > allocator.peak)
        allocator.peak = live;
    return memory;
}

/* Fresh memory is often zero, which would hide a read of it. */
static void *soiled(void *memory, size_t nbytes) {
    return memory ? memset(memory, 0xa5, nbytes) : NULL;
}

void *__wrap_malloc(size_t nbytes) {
    return allocator_refuses() ? NULL : soiled(counted(__real_malloc(nbytes)), nbytes);
}

void *__wrap_calloc(size_t count, size_t size) {
    return allocator_refuses() ? NULL : counted(__real_calloc(count, size));
}

int __wrap_posix_memalign(void **out, size_t alignment, size_t nbytes) {
    int failed = allocator_refuses() ? ENOMEM : __real_posix_memalign(out, alignment, nbytes);
    if (!failed)
        soiled(counted(*out), nbytes);
    return failed;
}

void __wrap_free(void *memory) {
    allocator.live -= (long)malloc_usable_size(memory);
    __real_free(memory);
}
// NOLINTEND(*-reserved-identifier,cert-dcl*)
