#include "core/memory.h"

#include <stdarg.h>
#include <stdio.h>
#include <sys/mman.h>

/* malloc reuses freed blocks up to this size, unless they are aligned to huge pages. */
enum { SMALL_PAGE = 4096, HUGE_PAGE = 2 << 20, LARGEST_REUSED = 32 << 20 };

void *qp_allocate(size_t nbytes) {
    void *memory = NULL;
    if (posix_memalign(&memory, nbytes > LARGEST_REUSED ? HUGE_PAGE : QP_CACHE_LINE,
                       nbytes ? nbytes : 1) != 0)
        return NULL;
    size_t to_page = -(uintptr_t)memory % SMALL_PAGE;
    if (nbytes >= HUGE_PAGE)
        madvise((char *)memory + to_page, nbytes - to_page, MADV_HUGEPAGE);
    return memory;
}

void qp_drop_memory(void *pointer_address) {
    void *pointer;
    memcpy(&pointer, pointer_address, sizeof pointer);
    free(pointer);
}

static bool make_room(qp_buffer *buffer, size_t extra) {
    if (!buffer->failed && extra >= buffer->capacity - buffer->size) {
        size_t capacity = buffer->size * 2 + extra + 64;
        char *bytes = realloc(buffer->bytes, capacity);
        buffer->failed = !bytes;
        if (bytes) {
            buffer->bytes = bytes;
            buffer->capacity = capacity;
        }
    }
    return !buffer->failed;
}

void qp_buffer_append(qp_buffer *buffer, const void *bytes, size_t nbytes) {
    if (!make_room(buffer, nbytes))
        return;
    if (nbytes)
        memcpy(buffer->bytes + buffer->size, bytes, nbytes);
    buffer->size += nbytes;
    buffer->bytes[buffer->size] = '\0';
}

void qp_buffer_print(qp_buffer *buffer, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    char *text = NULL;
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    if (length < 0) {
        buffer->failed = true;
        return;
    }
    qp_buffer_append(buffer, text, length);
    free(text);
}

void qp_buffer_drop(qp_buffer *buffer) {
    free(buffer->bytes);
    *buffer = (qp_buffer){0};
}
