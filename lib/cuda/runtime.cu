#include <cub/device/device_radix_sort.cuh>
#include <cub/device/device_scan.cuh>

#include "cuda/runtime.h"

/* Room for this many blocks leaves a thread 128 registers, and none then spills. */
enum { RESIDENT_BLOCKS = 2 };

#define EACH_THREAD(thread, threads)                                                               \
    for (int64_t thread = int64_t{blockIdx.x} * BLOCK_THREADS + threadIdx.x; thread < (threads);   \
         thread += int64_t{gridDim.x} * BLOCK_THREADS)

/* Every lane of the warp comes here. Each stores the words of its own planes. */
static __device__ __forceinline__ void store_warp(qp_planes out, owned_word own, int lane,
                                                  uint64_t code) {
    for (int p = 0; p < out.type.bits; p++) {
        uint32_t bits = __brev(__ballot_sync(UINT32_MAX, code >> p & 1));
        if (p % WORD_BITS == lane)
            store_bits(out, p, own, bits);
    }
}

template <typename... Arguments>
static int launch(void (*kernel)(Arguments...), int64_t threads, void *stream,
                  Arguments... arguments) {
    void *addresses[] = {&arguments...};
    return cudaLaunchKernel((const void *)kernel, blocks_for(threads), BLOCK_THREADS, addresses, 0,
                            (cudaStream_t)stream);
}

#define DEFINE_KERNEL(name, type)                                                                  \
    static __global__ void __launch_bounds__(BLOCK_THREADS, RESIDENT_BLOCKS)                       \
        name##_kernel(const __grid_constant__ type arguments, int64_t threads) {                   \
        EACH_THREAD(thread, threads) name##_thread(&arguments, thread);                            \
    }                                                                                              \
    int qp_runtime_##name(const type *arguments, int64_t threads, void *stream) {                  \
        return launch(name##_kernel, threads, stream, *arguments, threads);                        \
    }
FOR_EACH_KERNEL(DEFINE_KERNEL)

#define DEFINE_PRODUCER(name, type)                                                                \
    static __global__ void __launch_bounds__(BLOCK_THREADS, RESIDENT_BLOCKS)                       \
        name##_kernel(const __grid_constant__ type arguments, qp_planes out, int64_t count) {      \
        EACH_THREAD(thread, words_of(out, count) * WORD_BITS) {                                    \
            int lane = (int)(thread % WORD_BITS);                                                  \
            owned_word own = word_number(out, count, thread / WORD_BITS);                          \
            store_warp(out, own, lane,                                                             \
                       has_lane(own, lane) ? name##_element(&arguments, own.first + lane) : 0);    \
        }                                                                                          \
    }                                                                                              \
    int qp_runtime_##name(const type *arguments, qp_planes out, int64_t count, void *stream) {     \
        return launch(name##_kernel, words_of(out, count) * WORD_BITS, stream, *arguments, out,    \
                      count);                                                                      \
    }
FOR_EACH_PRODUCER(DEFINE_PRODUCER)

/* Reporting an error also clears it, or CUB's next call would take it for its own. */
const char *qp_runtime_describe(int code) {
    cudaGetLastError();
    return cudaGetErrorString((cudaError_t)code);
}

bool qp_runtime_is_out_of_memory(int code) {
    return code == cudaErrorMemoryAllocation;
}

int qp_runtime_device(int *out) {
    return cudaGetDevice(out);
}

int qp_runtime_set_device(int gpu) {
    return cudaSetDevice(gpu);
}

static cudaMemPool_t pool;

/* The default pool gives its free memory back at every wait, and is shared with other libraries. */
int qp_runtime_make_pool(int gpu) {
    cudaMemPoolProps properties = {};
    properties.allocType = cudaMemAllocationTypePinned;
    properties.location.type = cudaMemLocationTypeDevice;
    properties.location.id = gpu;
    size_t available, total;
    cudaError_t code = cudaMemGetInfo(&available, &total);
    if (code || (code = cudaMemPoolCreate(&pool, &properties)))
        return code;
    uint64_t kept = total / 16;
    return cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &kept);
}

int qp_runtime_allocate(size_t nbytes, void **out, void *stream) {
    return cudaMallocFromPoolAsync(out, nbytes, pool, (cudaStream_t)stream);
}

int qp_runtime_free(void *bytes, void *stream) {
    return cudaFreeAsync(bytes, (cudaStream_t)stream);
}

int qp_runtime_allocate_pinned(size_t nbytes, void **out) {
    return cudaHostAlloc(out, nbytes, cudaHostAllocDefault);
}

int qp_runtime_clear(void *bytes, size_t nbytes, void *stream) {
    return cudaMemsetAsync(bytes, 0, nbytes, (cudaStream_t)stream);
}

int qp_runtime_copy_within(const void *from, size_t nbytes, void *to, void *stream) {
    return cudaMemcpyAsync(to, from, nbytes, cudaMemcpyDeviceToDevice, (cudaStream_t)stream);
}

int qp_runtime_upload(const void *from, size_t nbytes, void *to, void *stream) {
    return cudaMemcpyAsync(to, from, nbytes, cudaMemcpyHostToDevice, (cudaStream_t)stream);
}

int qp_runtime_download(const void *from, size_t nbytes, void *to, void *stream) {
    cudaError_t code =
        cudaMemcpyAsync(to, from, nbytes, cudaMemcpyDeviceToHost, (cudaStream_t)stream);
    return code ? code : cudaStreamSynchronize((cudaStream_t)stream);
}

int qp_runtime_make_event(void **out) {
    return cudaEventCreateWithFlags((cudaEvent_t *)out, cudaEventDisableTiming);
}

int qp_runtime_free_event(void *event) {
    return cudaEventDestroy((cudaEvent_t)event);
}

int qp_runtime_record(void *event, void *stream) {
    return cudaEventRecord((cudaEvent_t)event, (cudaStream_t)stream);
}

int qp_runtime_wait_for_all(void) {
    return cudaDeviceSynchronize();
}

int qp_runtime_wait_for(void *event) {
    return cudaEventSynchronize((cudaEvent_t)event);
}

int qp_runtime_queue_wait(void *event, void *stream) {
    return cudaStreamWaitEvent((cudaStream_t)stream, (cudaEvent_t)event, 0);
}

int qp_runtime_sort_pairs(void *workspace, size_t *size, sort_buffers *pairs, int64_t count,
                          int bits, void *stream) {
    cub::DoubleBuffer<uint64_t> keys(pairs->keys, pairs->spare_keys);
    cub::DoubleBuffer<uint64_t> values(pairs->values, pairs->spare_values);
    int code = cub::DeviceRadixSort::SortPairs(workspace, *size, keys, values, count, 0, bits,
                                               (cudaStream_t)stream);
    *pairs = {keys.Current(), values.Current(), keys.Alternate(), values.Alternate()};
    return code;
}

int qp_runtime_sum_before(void *workspace, size_t *size, int64_t *numbers, int64_t count,
                          void *stream) {
    return cub::DeviceScan::ExclusiveSum(workspace, *size, numbers, numbers, count,
                                         (cudaStream_t)stream);
}
