/* The process's GPU, each thread's stream, and CUDA's errors. */
#include "cuda/launch.h"

#include <pthread.h>

static atomic_int own_gpu = -1;
static _Thread_local int callers_gpu = -1;
static _Thread_local void *thread_stream;

static int switch_to(int gpu) {
    int current, code = qp_runtime_device(&current);
    if (code || current == gpu || (code = qp_runtime_set_device(gpu)))
        return code;
    callers_gpu = current;
    return 0;
}

int qp_cuda_enter(void) {
    return switch_to(own_gpu);
}

qp_status qp_cuda_leave(int code, qp_error *error) {
    int restored = callers_gpu < 0 ? 0 : qp_runtime_set_device(callers_gpu);
    callers_gpu = -1;
    code = code ? code : restored;
    if (!code)
        return QP_OK;
    qp_status status = qp_runtime_is_out_of_memory(code) ? QP_ERROR_MEMORY : QP_ERROR_DEVICE;
    return QP_FAIL(error, status, "CUDA: %s", qp_runtime_describe(code));
}

static qp_status choose_gpu(int gpu, qp_error *error) {
    int code = gpu < 0 ? qp_runtime_device(&gpu) : 0;
    QP_TRY_IN(qp_cuda_leave(code ?: switch_to(gpu) ?: qp_runtime_make_pool(gpu), error), error,
              "the GPU cannot be used");
    own_gpu = gpu;
    return QP_OK;
}

qp_status qp_cuda_open(int gpu, qp_error *error) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    if (own_gpu < 0) {
        pthread_mutex_lock(&lock);
        qp_status status = own_gpu < 0 ? choose_gpu(gpu, error) : QP_OK;
        pthread_mutex_unlock(&lock);
        QP_TRY(status);
    }
    if (gpu >= 0 && gpu != own_gpu)
        return QP_FAIL(error, QP_ERROR_DEVICE,
                       "qplanes uses one GPU in a process, and this one has cuda:%d, not cuda:%d",
                       own_gpu, gpu);
    return QP_OK;
}

qp_status qp_gpu_number(const char *device, int *out, qp_error *error) {
    const qp_backend *backend;
    QP_TRY(qp_find_backend(device, &backend, error));
    if (backend != &qp_cuda_table)
        return QP_FAIL(error, QP_ERROR_ARGUMENT, "the cpu is not a GPU");
    *out = own_gpu;
    return QP_OK;
}

void qp_set_stream(void *stream) {
    thread_stream = stream;
}

void *qp_get_stream(void) {
    return thread_stream;
}

qp_status qp_order_streams(void *first, void *then, qp_error *error) {
    if (first == then)
        return QP_OK;
    QP_TRY(qp_cuda_open(-1, error));
    void *event = NULL;
    QP_TRY(CHECKED(qp_runtime_make_event(&event)));
    qp_status status =
        CHECKED(qp_runtime_record(event, first) ?: qp_runtime_queue_wait(event, then));
    QP_TRY(CHECKED(qp_runtime_free_event(event)));
    return status;
}

qp_status qp_wait_for_gpu(qp_error *error) {
    QP_TRY(qp_cuda_open(-1, error));
    return CHECKED(qp_runtime_wait_for_all());
}
