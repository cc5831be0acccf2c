/* Holds each operation against a plain loop over wide integers.
 *
 * A check makes random inputs, works out the result, and passes the call to EXPECT. That chooses
 * how to ask for the result, refuses each of the call's allocations in turn, and then compares the
 * values, the status, and every element of the storages that the inputs and output lie in. */
#ifndef QP_TESTS_HARNESS_H
#define QP_TESTS_HARNESS_H

#include "../samples.h"
#include "allocator.h"

typedef __int128 wide;

enum { MOST_AXES = 8 };

typedef struct {
    int ndim;
    int64_t dims[MOST_AXES];
} extent;

typedef struct {
    int bits;
    bool is_signed;
} code_type;

/* An input has a tensor too. An expected result may be a failure instead. */
typedef struct {
    extent shape;
    int64_t size;
    wide *at;
    code_type type;
    qp_tensor *tensor;
    qp_status status;
} plain;

typedef struct {
    const char *name;
    void (*check)(int variant);
    int variant;
    bool takes_index_memory;
} operation;

extern const operation operations[];
extern const size_t operation_count;

/* QPLANES_SEEDS multiplies the number of trials, and QPLANES_TEST_DEVICE says where they run. */
void run_trials(const operation *row);
/* Each main program defines this. It does not return. */
void report_failure(const char *message);
__attribute__((format(printf, 1, 2), noreturn)) void give_up(const char *format, ...);
#define REQUIRE(condition)                                                                         \
    ((condition) ? (void)0 : give_up("%s:%d: %s", __FILE__, __LINE__, #condition))

/* ---- Inputs. All are freed at the end of the trial. ---- */

extern struct trial {
    int number;
    int64_t size; /* about how many elements an input should have */
    const char *device;
} trial;

int64_t below(int64_t count);
int64_t between(int64_t least, int64_t most);
bool one_in(int count);
wide least_of(code_type type);
wide greatest_of(code_type type);
code_type random_type(void);
wide random_value(code_type type);
extent random_extent(int least_rank);
/* Some axes of the shape become 1, and some leading ones go. */
extent shrunk(extent shape);
/* From 0, or from the end. */
int either_name(int axis, int ndim);

int64_t size_of(extent shape);
int64_t product_of(extent shape, int first, int end);
/* With `count` other sizes in place of the axes from `first` to end - 1. */
extent replaced(extent shape, int first, int end, int count, const int64_t *dims);
void index_of(extent shape, int64_t element, int64_t *index);
/* The element of a shape that broadcasts to the index. */
int64_t element_at(extent shape, int ndim, const int64_t *index);
int64_t broadcast_element(extent shape, extent wider, int64_t element);

plain zeros(extent shape);
plain failure(qp_status status);
plain random_values(extent shape, code_type type);
/* Packs it at a random bit offset, among other elements. */
plain with_tensor(plain values, code_type type);
/* The same in the narrowest type, or a wider one. */
plain with_any_tensor(plain values);
plain random_input(extent shape);
/* Keeps a tensor until the end of the trial. */
qp_tensor *kept(qp_tensor *tensor);
void end_trial(void);

/* ---- Arithmetic ---- */

/* Past 2^100, a product keeps only its sign and its low 64 bits. */
wide times(wide a, wide b);
/* Returns false if the value does not fit and is neither wrapped nor saturated. */
bool narrow_to(wide *value, code_type type, qp_overflow overflow);
qp_operand scalar_operand(wide value);

/* ---- Calls ---- */

extern qp_error error;
extern const qp_result *how;
extern qp_tensor *results[MOST_AXES];

void prepare_call(const plain *expected, int count, bool takes_options);
void prepare_write(const plain *target, const plain *expected, qp_overflow overflow);
void start_attempt(void);
/* Returns whether to try again, with one more allocation allowed. */
bool end_attempt(qp_status status);

#define ATTEMPT(call)                                                                              \
    do                                                                                             \
        start_attempt();                                                                           \
    while (end_attempt(call))

/* The call passes `how`, `results` and `&error`. */
#define EXPECT(expected, call)                                                                     \
    do {                                                                                           \
        prepare_call(&(expected), 1, true);                                                        \
        ATTEMPT(call);                                                                             \
    } while (0)

/* For a call with no options. It leaves `results` NULL for an expected result with no elements. */
#define EXPECT_ALL(expected, count, call)                                                          \
    do {                                                                                           \
        prepare_call(expected, count, false);                                                      \
        ATTEMPT(call);                                                                             \
    } while (0)

/* The expected values are exact, and have yet to be fitted to the target. */
#define EXPECT_WRITE(target, expected, overflow, call)                                             \
    do {                                                                                           \
        prepare_write(&(target), &(expected), overflow);                                           \
        ATTEMPT(call);                                                                             \
    } while (0)

/* ---- Shared by the harness's own files ---- */

/* A whole storage, and what it should hold. */
typedef struct {
    plain contents;
    int64_t first; /* of the view */
    qp_tensor *view;
} arena;

extern arena arenas[];
extern int arena_count;

plain values_of(const qp_tensor *tensor);
qp_tensor *view_in(const arena *within, int64_t first, extent shape);

/* ---- The checks ---- */

typedef void check_function(int variant);
check_function check_elementwise, check_every_pair, check_fit, check_full, check_arange;
check_function check_random, check_reduce, check_reduce_with_indices, check_scan, check_histogram;
check_function check_slice, check_permute, check_flip, check_expand, check_unfold, check_repeat;
check_function check_concatenate, check_unflatten, check_fields, check_take, check_take_along;
check_function check_points, check_mask, check_nonzero, check_sort, check_unique, check_matmul;
check_function check_hamming;

/* Variants for the operations that can read or write. The others are a qp_update. */
enum { READS = -1 };

#endif
