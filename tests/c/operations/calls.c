/* Runs the trials, and judges each call. */
#include "harness.h"

#include <stdarg.h>

enum {
    /* What a call may hold beyond a few copies of its packed inputs and result. */
    SPARE_MEMORY = 3 << 20,
    MOST_COPIES = 4
};

qp_error error;
const qp_result *how;
qp_tensor *results[MOST_AXES];

static const operation *current;

static struct {
    const plain *expected;
    int count;
    qp_result options;
    code_type type; /* with no bits, the call chooses */
    arena *written; /* optional */
    int64_t first;  /* of the elements written there */
    bool is_input;  /* so a failure may not change it */
    long allowed, live_before;
} call;

void give_up(const char *format, ...) {
    allocator.allowed = -1;
    char cause[400], message[3000];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    snprintf(message, sizeof message, "%s, trial %d: %s (the last error was \"%s\")", current->name,
             trial.number, cause, error.message);
    report_failure(message);
    abort();
}

void run_trials(const operation *row) {
    const char *setting = getenv("QPLANES_SEEDS");
    current = row;
    for (int number = 0; number < 200 * (setting ? strtod(setting, NULL) : 1); number++) {
        random_state = (uint64_t)(row - operations) << 32 | number;
        /* The large ones reach the code that splits work between threads. */
        int64_t size = number % 200 == 199 ? 1200000
                       : number % 50 == 1  ? 150000
                       : number % 4 == 2   ? 6000
                       : number % 4 == 3   ? 600
                                           : 40;
        trial = (struct trial){number, number % 1000 == 599 ? 4 * size : size,
                               getenv("QPLANES_TEST_DEVICE")};
        row->check(row->variant);
        end_trial();
    }
}

/* An output among the elements of an input, if one has room, and often the input itself. */
static qp_tensor *overlapping_output(const plain *expected) {
    arena *within = &arenas[below(arena_count)];
    int64_t room = within->contents.size - expected->size;
    if (!arena_count || room < 0)
        return NULL;
    call.written = within;
    call.first = within->first <= room && one_in(2) ? within->first : below(room + 1);
    int64_t input_size = qp_tensor_size(within->view);
    call.is_input =
        call.first < within->first + input_size && within->first < call.first + expected->size;
    call.type = within->contents.type;
    return view_in(within, call.first, expected->shape);
}

static void choose_options(const plain *expected) {
    call.options =
        (qp_result)QP_OPTIONS(qp_result, .overflow = (qp_overflow)below(3), .device = trial.device);
    how = &call.options;
    if (one_in(3) && (call.options.into = overlapping_output(expected)))
        return;
    call.type = arena_count && one_in(3) ? arenas[0].contents.type : random_type();
    if (one_in(2)) {
        call.options.bits = call.type.bits;
        call.options.is_signed = call.type.is_signed;
        return;
    }
    call.options.into = with_tensor(random_values(expected->shape, call.type), call.type).tensor;
    call.written = &arenas[arena_count - 1];
    call.first = call.written->first;
}

void prepare_call(const plain *expected, int count, bool takes_options) {
    memset(&call, 0, sizeof call);
    call.expected = expected;
    call.count = count;
    call.allowed = trial.size < 1000 && one_in(3) ? 0 : -1;
    how = NULL;
    if (takes_options && !expected->status && one_in(2))
        choose_options(expected);
}

void prepare_write(const plain *target, const plain *expected, qp_overflow overflow) {
    prepare_call(expected, 0, false);
    call.written = arenas;
    while (call.written->view != target->tensor)
        call.written++;
    call.first = call.written->first;
    call.type = target->type;
    call.options.overflow = overflow;
    call.is_input = true;
}

void start_attempt(void) {
    memset(results, 0, sizeof results);
    error.message[0] = '\0';
    allocator.refused = 0;
    allocator.peak = call.live_before = allocator.live;
    allocator.allowed = call.allowed;
}

static void compare(const char *what, const plain *actual, int64_t first, const plain *expected,
                    int64_t begin, int64_t end, code_type type) {
    for (int64_t i = begin; i < end; i++) {
        wide wanted = expected->at[i], found = actual->at[first + i];
        if (type.bits)
            narrow_to(&wanted, type, call.options.overflow);
        if (found != wanted)
            give_up("element %lld of %lld in %s is %.20Lg, not %.20Lg", (long long)i,
                    (long long)expected->size, what, (long double)found, (long double)wanted);
    }
}

static void check_arenas(bool succeeded) {
    for (arena *own = arenas; own < arenas + arena_count; own++) {
        plain now = values_of(own->contents.tensor);
        bool changes = own == call.written && (succeeded || !call.is_input);
        int64_t begin = changes ? call.first : 0, end = changes ? begin + call.expected->size : 0;
        compare("a storage", &now, 0, &own->contents, 0, begin, (code_type){0});
        compare("a storage", &now, 0, &own->contents, end, now.size, (code_type){0});
        if (changes && succeeded)
            compare("the output", &now, begin, call.expected, 0, end - begin, call.type);
        memcpy(own->contents.at, now.at, now.size * sizeof(wide));
        free(now.at);
    }
}

static void check_result(qp_tensor *result, const plain *expected) {
    REQUIRE(!result == !expected->at);
    if (!kept(result))
        return;
    REQUIRE(!how || !trial.device || !strcmp(qp_tensor_device(result), trial.device));
    plain actual = values_of(result);
    REQUIRE(actual.shape.ndim == expected->shape.ndim);
    REQUIRE(!memcmp(actual.shape.dims, expected->shape.dims, actual.shape.ndim * sizeof(int64_t)));
    code_type type = call.type.bits ? call.type : expected->type;
    REQUIRE(!type.bits ||
            (qp_tensor_bits(result) == type.bits && qp_tensor_is_signed(result) == type.is_signed));
    compare("the result", &actual, 0, expected, 0, actual.size, call.type);
    free(actual.at);
}

/* The least type of that sign which holds the values, and one more bit stands for any larger. */
static code_type type_needed(const plain *values, bool is_signed) {
    code_type type = {1, is_signed};
    for (int64_t i = 0; i < values->size; i++)
        type.is_signed |= values->at[i] < 0;
    for (int64_t i = 0; i < values->size; i++)
        while (type.bits <= 64 &&
               (values->at[i] < least_of(type) || values->at[i] > greatest_of(type)))
            type.bits++;
    return type;
}

static void check_status(qp_status status) {
    const plain *expected = call.expected;
    qp_status wanted = expected->status;
    /* A call that chooses the type may give its 64 planes a sign that no value turns out to need.
     */
    bool is_signed =
        call.type.bits ? call.type.is_signed : strstr(error.message, "fit 64 signed") != NULL;
    code_type needed = type_needed(expected, is_signed);
    bool misfits = call.type.bits ? needed.bits > call.type.bits || needed.is_signed > is_signed
                                  : needed.bits > 64;
    if (!wanted && misfits && call.options.overflow == QP_CHECK) {
        char words[40];
        snprintf(words, sizeof words, " %d %s bits", needed.bits,
                 needed.is_signed ? "signed" : "unsigned");
        wanted = QP_ERROR_OVERFLOW;
        REQUIRE(status != wanted || !call.count || strstr(error.message, words));
    }
    if (status != wanted)
        give_up("the status is %d, not %d", status, wanted);
    REQUIRE(!status || (error.status == status && error.message[0]));
}

static void check_memory(long used) {
    int64_t packed = 0;
    for (int i = 0; i < arena_count; i++)
        packed += qp_tensor_planes_nbytes(arenas[i].view);
    /* An exact result can be wider than the one asked for. */
    packed += call.expected->size * (how ? 66 : results[0] ? qp_tensor_bits(results[0]) : 66) / 8;
    if (!current->takes_index_memory && used > MOST_COPIES * packed + SPARE_MEMORY)
        give_up("it took %ld bytes, for %lld packed ones", used, (long long)packed);
}

bool end_attempt(qp_status status) {
    allocator.allowed = -1;
    long used = allocator.peak - call.live_before;
    REQUIRE(!status || allocator.live == call.live_before);
    if (allocator.refused) {
        REQUIRE(status == QP_ERROR_MEMORY && error.status == status);
        check_arenas(false);
        call.allowed++;
        return true;
    }
    check_status(status);
    check_arenas(!status);
    check_memory(used);
    for (int i = 0; !status && i < call.count; i++)
        check_result(results[i], &call.expected[i]);
    return false;
}
