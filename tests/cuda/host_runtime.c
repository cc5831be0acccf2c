/* lib/cuda/runtime.h on the host, so that the back end's own kernels can be tested without a GPU.
 * Under ASan, "device" memory is poisoned except during these calls. */
#include "cuda/runtime.h"

#include <sanitizer/asan_interface.h>

enum { OUT_OF_MEMORY = 2, MOST_ALLOCATIONS = 4096, DEVICE_ALIGNMENT = 256 };

static struct {
    void *bytes;
    size_t nbytes;
} live[MOST_ALLOCATIONS];
static int live_count;

static int set_reachable(bool reachable) {
    for (int i = 0; reachable && i < live_count; i++)
        ASAN_UNPOISON_MEMORY_REGION(live[i].bytes, live[i].nbytes);
    for (int i = 0; !reachable && i < live_count; i++)
        ASAN_POISON_MEMORY_REGION(live[i].bytes, live[i].nbytes);
    return 0;
}

/* A GPU keeps no order, so the threads run backwards in every other launch. */
static int64_t thread_at(int64_t turn, int64_t threads) {
    static bool backwards;
    backwards ^= turn == 0;
    return backwards ? threads - 1 - turn : turn;
}

#define DEFINE_KERNEL(name, type)                                                                  \
    int qp_runtime_##name(const type *arguments, int64_t threads, void *stream) {                  \
        (void)stream;                                                                              \
        set_reachable(true);                                                                       \
        int64_t grid = (int64_t)blocks_for(threads) * BLOCK_THREADS;                               \
        for (int64_t turn = 0; turn < grid; turn++)                                                \
            for (int64_t thread = thread_at(turn, grid); thread < threads; thread += grid)         \
                name##_thread(arguments, thread);                                                  \
        return set_reachable(false);                                                               \
    }
FOR_EACH_KERNEL(DEFINE_KERNEL)

static void store_warp(qp_planes out, owned_word own, const uint64_t *codes) {
    for (int p = 0; p < out.type.bits; p++) {
        uint32_t bits = 0;
        for (int lane = 0; lane < WORD_BITS; lane++)
            bits = bits << 1 | (codes[lane] >> p & 1);
        store_bits(out, p, own, bits);
    }
}

#define DEFINE_PRODUCER(name, type)                                                                \
    int qp_runtime_##name(const type *arguments, qp_planes out, int64_t count, void *stream) {     \
        (void)stream;                                                                              \
        set_reachable(true);                                                                       \
        for (int64_t turn = 0, warps = words_of(out, count); turn < warps; turn++) {               \
            owned_word own = word_number(out, count, thread_at(turn, warps));                      \
            uint64_t codes[WORD_BITS];                                                             \
            for (int lane = 0; lane < WORD_BITS; lane++)                                           \
                codes[lane] =                                                                      \
                    has_lane(own, lane) ? name##_element(arguments, own.first + lane) : 0;         \
            store_warp(out, own, codes);                                                           \
        }                                                                                          \
        return set_reachable(false);                                                               \
    }
FOR_EACH_PRODUCER(DEFINE_PRODUCER)

const char *qp_runtime_describe(int code) {
    return code == OUT_OF_MEMORY ? "out of memory" : "unknown error";
}

bool qp_runtime_is_out_of_memory(int code) {
    return code == OUT_OF_MEMORY;
}

int qp_runtime_device(int *out) {
    return *out = 0;
}

int qp_runtime_allocate(size_t nbytes, void **out, void *stream) {
    (void)stream;
    if (live_count == MOST_ALLOCATIONS || posix_memalign(out, DEVICE_ALIGNMENT, nbytes) != 0)
        return OUT_OF_MEMORY;
    ASAN_POISON_MEMORY_REGION(*out, nbytes);
    live[live_count].bytes = *out;
    live[live_count++].nbytes = nbytes;
    return 0;
}

/* The allocation that holds some bytes. Anything else is the host's, which is a fault. */
static int allocation_of(const void *bytes, size_t nbytes) {
    for (int i = live_count - 1; i >= 0; i--)
        if (nbytes <= live[i].nbytes &&
            (uintptr_t)bytes - (uintptr_t)live[i].bytes <= live[i].nbytes - nbytes)
            return i;
    abort();
}

int qp_runtime_free(void *bytes, void *stream) {
    (void)stream;
    int i = allocation_of(bytes, 0);
    ASAN_UNPOISON_MEMORY_REGION(bytes, live[i].nbytes);
    live[i] = live[--live_count];
    free(bytes);
    return 0;
}

static int transfer(const void *from, size_t nbytes, void *to, const void *on_device) {
    int i = allocation_of(on_device, nbytes);
    ASAN_UNPOISON_MEMORY_REGION(live[i].bytes, live[i].nbytes);
    memcpy(to, from, nbytes);
    ASAN_POISON_MEMORY_REGION(live[i].bytes, live[i].nbytes);
    return 0;
}

int qp_runtime_upload(const void *from, size_t nbytes, void *to, void *stream) {
    (void)stream;
    return transfer(from, nbytes, to, to);
}

int qp_runtime_download(const void *from, size_t nbytes, void *to, void *stream) {
    (void)stream;
    return transfer(from, nbytes, to, from);
}

/* A radix sort, as CUB's is, so that bits above `bits` do not count. */
int qp_runtime_sort_pairs(void *workspace, size_t *size, sort_buffers *pairs, int64_t count,
                          int bits, void *stream) {
    (void)stream;
    enum { DIGIT_BITS = 8, DIGITS = 1 << DIGIT_BITS };
    *size = (DIGITS + 1) * sizeof(int64_t);
    set_reachable(true);
    for (int shift = 0; workspace && shift < bits; shift += DIGIT_BITS) {
        int64_t *starts = memset(workspace, 0, *size);
        uint64_t mask = (1U << qp_min(DIGIT_BITS, bits - shift)) - 1;
        sort_buffers old = *pairs;
        for (int64_t i = 0; i < count; i++)
            starts[(old.keys[i] >> shift & mask) + 1]++;
        for (int digit = 0; digit < DIGITS; digit++)
            starts[digit + 1] += starts[digit];
        for (int64_t i = 0; i < count; i++) {
            int64_t place = starts[old.keys[i] >> shift & mask]++;
            old.spare_keys[place] = old.keys[i];
            old.spare_values[place] = old.values[i];
        }
        *pairs = (sort_buffers){old.spare_keys, old.spare_values, old.keys, old.values};
    }
    return set_reachable(false);
}

int qp_runtime_sum_before(void *workspace, size_t *size, int64_t *numbers, int64_t count,
                          void *stream) {
    (void)stream;
    *size = 1;
    set_reachable(true);
    for (int64_t i = 0, sum = 0; workspace && i < count; i++) {
        int64_t own = numbers[i];
        numbers[i] = sum;
        sum += own;
    }
    return set_reachable(false);
}
