#include "core/parallel.h"

#include "core/float_mode.h"
#include "core/memory.h"

#include <limits.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <time.h>

enum {
    MAX_THREADS = 256,
    MOST_SHARES = 16,
    /* About what waking a thread costs. Longer would take time from other libraries' pools. */
    SPIN_NANOSECONDS = 50000
};

/* Each thread starts on a share of its own, which is in its cache if the last loop was alike. It
 * then helps with the others. */
typedef struct {
    _Alignas(QP_CACHE_LINE) atomic_int_fast64_t next;
    int64_t end;
} share;

typedef struct {
    qp_task *task;
    void *context;
    int64_t count, grain;
    int share_count;
    atomic_int guests; /* the threads of a lent pool that have joined */
    share shares[MOST_SHARES];
} loop;

/* The lock is only for going to sleep and waking up. */
static struct pool {
    pthread_mutex_t lock;
    pthread_cond_t posted, finished;
    loop *_Atomic open_loop; /* the loop that workers may still join */
    atomic_long loops_posted, workers_inside;
    atomic_int sleeping_workers, sleeping_callers, numbered;
    atomic_bool in_use;
    int workers;
} pool;

static int thread_count;
static _Thread_local qp_pool *lent_pool;
static _Thread_local int lent_threads;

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

static void wait_until(atomic_long *counter, long least, long most, pthread_cond_t *changed,
                       atomic_int *sleepers) {
    int64_t deadline = 0;
    for (long now; (now = *counter) < least || now > most;) {
        deadline = deadline ? deadline : nanoseconds() + SPIN_NANOSECONDS;
        if (nanoseconds() < deadline)
            continue;
        pthread_mutex_lock(&pool.lock);
        ++*sleepers;
        if (*counter == now)
            pthread_cond_wait(changed, &pool.lock);
        --*sleepers;
        pthread_mutex_unlock(&pool.lock);
    }
}

static void announce(pthread_cond_t *changed, atomic_int *sleepers) {
    if (!*sleepers)
        return;
    pthread_mutex_lock(&pool.lock);
    pthread_mutex_unlock(&pool.lock);
    pthread_cond_broadcast(changed);
}

static void run_shares(loop *job, int own) {
    for (int i = 0; i < job->share_count; i++) {
        share *part = &job->shares[(own + i) % job->share_count];
        for (int64_t begin; (begin = atomic_fetch_add(&part->next, job->grain)) < part->end;)
            job->task(job->context, begin, qp_min(begin + job->grain, job->count));
    }
}

static void *work(void *unused) {
    qp_float_mode_enter();
    int number = ++pool.numbered;
    for (long seen = 0;;) {
        wait_until(&pool.loops_posted, seen + 1, LONG_MAX, &pool.posted, &pool.sleeping_workers);
        seen = pool.loops_posted;
        /* Counted first, so that the caller waits for any worker that finds its loop. */
        pool.workers_inside++;
        loop *job = pool.open_loop;
        if (job)
            run_shares(job, number);
        if (--pool.workers_inside == 0)
            announce(&pool.finished, &pool.sleeping_callers);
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

void qp_use_pool(qp_pool *lent, int threads) {
    lent_pool = lent;
    lent_threads = threads;
}

static void work_as_guest(void *context) {
    QP_DEFAULT_FLOAT_MODE();
    loop *job = context;
    run_shares(job, job->guests++);
}

static void run_on_workers(loop *job, int threads) {
    start_workers(threads - 1);
    pool.open_loop = job;
    pool.loops_posted++;
    announce(&pool.posted, &pool.sleeping_workers);
    run_shares(job, 0);
    pool.open_loop = NULL;
    wait_until(&pool.workers_inside, 0, 0, &pool.finished, &pool.sleeping_callers);
}

void qp_parallel_for(int64_t count, int64_t grain, qp_task *task, void *context) {
    int most = (int)qp_min(qp_thread_count(), lent_pool ? lent_threads : MAX_THREADS);
    if (count <= grain || most <= 1 || atomic_exchange(&pool.in_use, true)) {
        for (int64_t begin = 0; begin < count; begin += grain)
            task(context, begin, qp_min(begin + grain, count));
        return;
    }
    int64_t pieces = qp_divide_up(count, grain);
    int threads = (int)qp_min(most, pieces);
    loop job = {task, context, count, grain, .share_count = (int)qp_min(threads, MOST_SHARES)};
    for (int i = 0; i < job.share_count; i++)
        job.shares[i] = (share){pieces * i / job.share_count * grain,
                                pieces * (i + 1) / job.share_count * grain};
    /* OpenMP ends and restarts its threads if their number keeps changing. */
    if (lent_pool)
        lent_pool(work_as_guest, &job, most, 0);
    else
        run_on_workers(&job, threads);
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
