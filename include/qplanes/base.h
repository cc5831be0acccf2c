/* Errors, element types and plain arrays. */
#ifndef QPLANES_BASE_H
#define QPLANES_BASE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
#define QP_API extern "C" __attribute__((visibility("default")))
#else
#define QP_API __attribute__((visibility("default")))
#endif

#define QP_VERSION "0.1.0"
#define QP_MAX_RANK 32

/* Option structs begin with their own size, so that later releases can extend them:
 *     qp_quantize_options options = QP_OPTIONS(qp_quantize_options, .bits = 3); */
#define QP_OPTIONS(type, ...)                                                                      \
    { .size = sizeof(type), __VA_ARGS__ }

typedef enum qp_status {
    QP_OK,
    QP_ERROR_ARGUMENT,  /* a value or shape that the call does not accept */
    QP_ERROR_TYPE,      /* an element type that the call does not accept */
    QP_ERROR_INDEX,     /* an index or axis out of range */
    QP_ERROR_OVERFLOW,  /* a value that does not fit its type */
    QP_ERROR_NOT_FOUND, /* no tensor of that name */
    QP_ERROR_MEMORY,
    QP_ERROR_SYSTEM, /* the operating system refused; see system_error */
    QP_ERROR_FORMAT, /* a damaged, foreign or unsupported file */
    QP_ERROR_CANCELLED,
    QP_ERROR_ZERO_DIVISION,
    QP_ERROR_DEVICE /* a GPU that is missing, or has failed */
} qp_status;

typedef struct qp_error {
    qp_status status;
    int system_error;   /* errno, with QP_ERROR_SYSTEM */
    char message[2048]; /* names the file, the tensor and the cause */
} qp_error;

typedef enum qp_dtype {
    QP_NO_DTYPE,
    QP_BOOL, /* one byte; anything but 0 is true */
    QP_UINT8,
    QP_UINT16,
    QP_UINT32,
    QP_UINT64,
    QP_INT8,
    QP_INT16,
    QP_INT32,
    QP_INT64,
    QP_FLOAT16,
    QP_BFLOAT16,
    QP_FLOAT32,
    QP_FLOAT64,
    /* The 8-bit floats can be stored, but not quantized or produced. */
    QP_FLOAT8_E4M3FN,
    QP_FLOAT8_E4M3FNUZ,
    QP_FLOAT8_E5M2,
    QP_FLOAT8_E5M2FNUZ,
    QP_FLOAT8_E8M0FNU,
    QP_DTYPE_END
} qp_dtype;

/* NumPy's and ml_dtypes' name, such as "bfloat16", or NULL for no valid type. */
QP_API const char *qp_dtype_name(qp_dtype dtype);
/* QP_NO_DTYPE for an unknown name. */
QP_API qp_dtype qp_dtype_from_name(const char *name);
/* Bytes per element, or 0 for no valid type. */
QP_API size_t qp_dtype_size(qp_dtype dtype);
QP_API bool qp_dtype_is_float(qp_dtype dtype);
QP_API bool qp_dtype_is_signed_integer(qp_dtype dtype);
/* The value of one element of any float type, or NaN for another type. */
QP_API double qp_float_value(qp_dtype dtype, const void *element);

/* A view of the caller's memory. It needs no alignment. */
typedef struct qp_array {
    const void *data; /* the element whose indices are all zero */
    qp_dtype dtype;
    int ndim;
    const int64_t *shape;
    const int64_t *strides; /* in bytes, of any sign; NULL for row-major */
    bool big_endian;
    const char *device; /* where `data` is; NULL for "cpu". See device.h. */
} qp_array;

/* The version of the library in use, which a shared library can make differ from QP_VERSION. */
QP_API const char *qp_version(void);
/* "baseline", "avx2" or "avx512". The environment variable QPLANES_ISA caps it. */
QP_API const char *qp_instruction_set(void);
/* The CPUs that this process may use, or the environment variable QPLANES_THREADS. */
QP_API int qp_thread_count(void);

/* Runs `work` on up to that many threads, the caller's among them, and waits for them. With flags
 * of 0, this is OpenMP's GOMP_parallel. */
typedef void qp_pool(void (*work)(void *), void *context, unsigned threads, unsigned flags);
/* Until it is given NULL, this thread's calls use the program's pool in place of the library's.
 * Two pools that take turns would spin on each other's processors. */
QP_API void qp_use_pool(qp_pool *pool, int threads);

#endif
