#include "core/parallel.h"

#include "core/float_mode.h"

#include <limits.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <time.h>

enum {
    MAX_THREADS = 256,
    /* About what waking a thread costs. Longer would take time from other libraries' pools. */
    SPIN_NANOSECONDS = 50000
};

typedef struct {
    qp_task *task;
    void *context;
    int64_t count, grain;
    atomic_int_fast64_t next;
} loop;

static struct pool {
    pthread_mutex_t lock;
    pthread_cond_t posted, finished;
    loop *open_loop; /* the loop that workers may still join */
    atomic_long loops_posted, workers_inside;
    atomic_bool in_use;
    int workers;
} pool;

static int thread_count;

static void reset_pool(void) {
    pool = (struct pool){.lock = PTHREAD_MUTEX_INITIALIZER,
                         .posted = PTHREAD_COND_INITIALIZER,
                         .finished = PTHREAD_COND_INITIALIZER};
}

static void configure(void) {
    const char *setting = getenv("QPLANES_THREADS");
    long wanted = setting ? strtol(setting, NULL, 10) : 0;
    cpu_set_t allowed;
    if (wanted < 1)
        wanted = sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : 1;
    thread_count = (int)qp_min(wanted, MAX_THREADS);
    reset_pool();
    pthread_atfork(NULL, NULL, reset_pool);
}

int qp_thread_count(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, configure);
    return thread_count;
}

static int64_t nanoseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}

static void spin_until(atomic_long *counter, long least, long most) {
    int64_t deadline = nanoseconds() + SPIN_NANOSECONDS;
    for (long now; (now = *counter) < least || now > most;)
        if (nanoseconds() > deadline)
            return;
}

static void run_pieces(loop *job) {
    for (int64_t begin; (begin = atomic_fetch_add(&job->next, job->grain)) < job->count;)
        job->task(job->context, begin, qp_min(begin + job->grain, job->count));
}

static void *work(void *unused) {
    qp_float_mode_enter();
    for (long seen = 0;;) {
        spin_until(&pool.loops_posted, seen + 1, LONG_MAX);
        pthread_mutex_lock(&pool.lock);
        while (pool.loops_posted == seen)
            pthread_cond_wait(&pool.posted, &pool.lock);
        seen = pool.loops_posted;
        loop *job = pool.open_loop;
        pool.workers_inside += job != NULL;
        pthread_mutex_unlock(&pool.lock);
        if (!job)
            continue;
        run_pieces(job);
        pthread_mutex_lock(&pool.lock);
        if (--pool.workers_inside == 0)
            pthread_cond_signal(&pool.finished);
        pthread_mutex_unlock(&pool.lock);
    }
    return unused;
}

/* If a thread cannot start, the others do its share. */
static void start_workers(int wanted) {
    if (pool.workers >= wanted)
        return;
    sigset_t all, previous;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    for (pthread_t thread; pool.workers < wanted && pthread_create(&thread, NULL, work, NULL) == 0;
         pool.workers++)
        pthread_detach(thread);
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
}

void qp_parallel_for(int64_t count, int64_t grain, qp_task *task, void *context) {
    loop job = {task, context, count, grain, 0};
    if (count <= grain || qp_thread_count() == 1 || atomic_exchange(&pool.in_use, true)) {
        run_pieces(&job);
        return;
    }
    start_workers((int)qp_min(thread_count, qp_divide_up(count, grain)) - 1);
    pthread_mutex_lock(&pool.lock);
    pool.open_loop = &job;
    pool.loops_posted++;
    pthread_cond_broadcast(&pool.posted);
    pthread_mutex_unlock(&pool.lock);

    run_pieces(&job);

    spin_until(&pool.workers_inside, 0, 0);
    pthread_mutex_lock(&pool.lock);
    pool.open_loop = NULL;
    while (pool.workers_inside)
        pthread_cond_wait(&pool.finished, &pool.lock);
    pthread_mutex_unlock(&pool.lock);
    pool.in_use = false;
}

typedef struct {
    qp_fallible_task *task;
    void *context;
    pthread_mutex_t lock;
    atomic_int_fast64_t failed_at;
    qp_status status;
    qp_error *error;
} fallible_loop;

static void run_fallible(void *context, int64_t begin, int64_t end) {
    fallible_loop *job = context;
    if (begin > job->failed_at)
        return;
    qp_error error;
    qp_status status = job->task(job->context, begin, end, &error);
    if (status == QP_OK)
        return;
    pthread_mutex_lock(&job->lock);
    if (begin < job->failed_at) {
        job->failed_at = begin;
        job->status = status;
        if (job->error)
            *job->error = error;
    }
    pthread_mutex_unlock(&job->lock);
}

qp_status qp_parallel_try(int64_t count, int64_t grain, qp_fallible_task *task, void *context,
                          qp_error *error) {
    fallible_loop job = {task, context, PTHREAD_MUTEX_INITIALIZER, count, QP_OK, error};
    qp_parallel_for(count, grain, run_fallible, &job);
    return job.status;
}
