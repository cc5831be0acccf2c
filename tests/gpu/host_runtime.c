/* lib/cuda/runtime.h on the host, so that the back end's own kernels can be tested without a GPU.
 * Under ASan, "device" memory is poisoned except during these calls. */
#include "cuda/runtime.h"
#include "host_streams.h"

#include <sanitizer/asan_interface.h>
#include <sys/mman.h>

enum {
    OUT_OF_MEMORY = 2,
    NO_SUCH_DEVICE = 101,
    GPUS = 2,
    MOST_ALLOCATIONS = 4096,
    DEVICE_ALIGNMENT = 256
};

#define MEMORY_SIZE ((size_t)8 << 30)

static struct {
    void *bytes;
    size_t nbytes;
} live[MOST_ALLOCATIONS];
static int live_count, pool_gpu = -1;
static _Thread_local int current_gpu;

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

/* Work on another GPU's stream, or with no threads, is a fault. */
static int queue(void *stream, bool is_valid, host_work *work, const void *arguments,
                 size_t nbytes) {
    if (!is_valid || current_gpu != pool_gpu)
        abort();
    return host_queue(stream, work, arguments, nbytes);
}

#define DEFINE_KERNEL(name, type)                                                                  \
    typedef struct {                                                                               \
        type arguments;                                                                            \
        int64_t threads;                                                                           \
    } name##_launch;                                                                               \
    static void run_##name(const void *queued) {                                                   \
        const name##_launch *launch = queued;                                                      \
        set_reachable(true);                                                                       \
        int64_t grid = (int64_t)blocks_for(launch->threads) * BLOCK_THREADS;                       \
        for (int64_t turn = 0; turn < grid; turn++)                                                \
            for (int64_t thread = thread_at(turn, grid); thread < launch->threads; thread += grid) \
                name##_thread(&launch->arguments, thread);                                         \
        set_reachable(false);                                                                      \
    }                                                                                              \
    int qp_runtime_##name(const type *arguments, int64_t threads, void *stream) {                  \
        name##_launch launch = {*arguments, threads};                                              \
        return queue(stream, threads > 0, run_##name, &launch, sizeof launch);                     \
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
    typedef struct {                                                                               \
        type arguments;                                                                            \
        qp_planes out;                                                                             \
        int64_t count;                                                                             \
    } name##_launch;                                                                               \
    static void run_##name(const void *queued) {                                                   \
        const name##_launch *launch = queued;                                                      \
        set_reachable(true);                                                                       \
        for (int64_t turn = 0, warps = words_of(launch->out, launch->count); turn < warps;         \
             turn++) {                                                                             \
            owned_word own = word_number(launch->out, launch->count, thread_at(turn, warps));      \
            uint64_t codes[WORD_BITS];                                                             \
            for (int lane = 0; lane < WORD_BITS; lane++)                                           \
                codes[lane] = has_lane(own, lane)                                                  \
                                  ? name##_element(&launch->arguments, own.first + lane)           \
                                  : 0;                                                             \
            store_warp(launch->out, own, codes);                                                   \
        }                                                                                          \
        set_reachable(false);                                                                      \
    }                                                                                              \
    int qp_runtime_##name(const type *arguments, qp_planes out, int64_t count, void *stream) {     \
        name##_launch launch = {*arguments, out, count};                                           \
        return queue(stream, count > 0, run_##name, &launch, sizeof launch);                       \
    }
FOR_EACH_PRODUCER(DEFINE_PRODUCER)

const char *qp_runtime_describe(int code) {
    return code == OUT_OF_MEMORY ? "out of memory" : "invalid device ordinal";
}

bool qp_runtime_is_out_of_memory(int code) {
    return code == OUT_OF_MEMORY;
}

int qp_runtime_device(int *out) {
    *out = current_gpu;
    return 0;
}

int qp_runtime_set_device(int gpu) {
    if (gpu < 0 || gpu >= GPUS)
        return NO_SUCH_DEVICE;
    current_gpu = gpu;
    return 0;
}

int qp_runtime_make_pool(int gpu) {
    pool_gpu = gpu;
    return 0;
}

int qp_runtime_allocate(size_t nbytes, void **out, void *stream) {
    (void)stream;
    if (live_count == MOST_ALLOCATIONS || nbytes > MEMORY_SIZE ||
        posix_memalign(out, DEVICE_ALIGNMENT, nbytes) != 0)
        return OUT_OF_MEMORY;
    memset(*out, 0xa5, nbytes);
    ASAN_POISON_MEMORY_REGION(*out, nbytes);
    live[live_count].bytes = *out;
    live[live_count++].nbytes = nbytes;
    return 0;
}

/* It lasts, so it stays off the heap, whose blocks the tests count. */
int qp_runtime_allocate_pinned(size_t nbytes, void **out) {
    *out = mmap(NULL, nbytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return *out == MAP_FAILED ? OUT_OF_MEMORY : 0;
}

static void run_free(const void *queued) {
    int i = 0;
    while (live[i].bytes != *(void *const *)queued)
        if (++i == live_count)
            abort();
    ASAN_UNPOISON_MEMORY_REGION(live[i].bytes, live[i].nbytes);
    /* So that a late reader sees that the memory has gone. */
    explicit_bzero(live[i].bytes, live[i].nbytes);
    free(live[i].bytes);
    live[i] = live[--live_count];
}

int qp_runtime_free(void *bytes, void *stream) {
    return queue(stream, bytes, run_free, (void *)&bytes, sizeof bytes);
}

/* With no source, it clears. */
typedef struct {
    const void *from;
    size_t nbytes;
    void *to;
} byte_move;

static void run_move(const void *queued) {
    const byte_move *move = queued;
    set_reachable(true);
    if (move->from)
        memcpy(move->to, move->from, move->nbytes);
    else
        memset(move->to, 0, move->nbytes);
    set_reachable(false);
}

/* Only ASan knows which side an address is on. Under it, the host's side must not be poisoned. */
static bool is_on(bool device, const void *bytes) {
#ifdef __SANITIZE_ADDRESS__
    return __asan_address_is_poisoned(bytes) == device;
#else
    (void)device;
    return bytes;
#endif
}

static int queue_move(void *stream, bool is_valid, byte_move move) {
    return queue(stream, is_valid, run_move, &move, sizeof move);
}

int qp_runtime_clear(void *bytes, size_t nbytes, void *stream) {
    return queue_move(stream, is_on(true, bytes), (byte_move){NULL, nbytes, bytes});
}

int qp_runtime_copy_within(const void *from, size_t nbytes, void *to, void *stream) {
    return queue_move(stream, is_on(true, from) && is_on(true, to), (byte_move){from, nbytes, to});
}

int qp_runtime_upload(const void *from, size_t nbytes, void *to, void *stream) {
    return queue_move(stream, is_on(false, from) && is_on(true, to), (byte_move){from, nbytes, to});
}

int qp_runtime_download(const void *from, size_t nbytes, void *to, void *stream) {
    queue_move(stream, is_on(true, from) && is_on(false, to), (byte_move){from, nbytes, to});
    host_finish(stream);
    return 0;
}

/* A radix sort, as CUB's is, so that bits above `bits` do not count. */
int qp_runtime_sort_pairs(void *workspace, size_t *size, sort_buffers *pairs, int64_t count,
                          int bits, void *stream) {
    host_finish(stream);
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
    host_finish(stream);
    *size = 1;
    set_reachable(true);
    for (int64_t i = 0, sum = 0; workspace && i < count; i++) {
        int64_t own = numbers[i];
        numbers[i] = sum;
        sum += own;
    }
    return set_reachable(false);
}
