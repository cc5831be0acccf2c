#include "host_streams.h"

#include "cuda/runtime.h"

enum { MOST_STREAMS = 16 };

typedef struct queued {
    struct queued *next;
    host_work *work;
    max_align_t arguments[];
} queued;

/* Any address names a stream. */
typedef struct {
    void *name;
    queued *first, *last;
    long added, done;
} host_stream;

typedef struct {
    host_stream *stream;
    long position;
} host_event;

static host_stream streams[MOST_STREAMS];

static host_stream *stream_named(void *name) {
    for (int i = 0; i < MOST_STREAMS; i++)
        if (!streams[i].name || streams[i].name == name) {
            streams[i].name = name;
            return &streams[i];
        }
    abort();
}

static void reach(const void *event) {
    host_stream *stream = ((const host_event *)event)->stream;
    while (stream && stream->first && stream->done < ((const host_event *)event)->position) {
        queued *item = stream->first;
        stream->first = item->next;
        item->work(item->arguments);
        stream->done++;
        free(item);
    }
}

int host_queue(void *name, host_work *work, const void *arguments, size_t nbytes) {
    if (!name) {
        work(arguments);
        return 0;
    }
    host_stream *stream = stream_named(name);
    queued *item = calloc(1, sizeof *item + nbytes);
    if (!item)
        abort();
    item->work = work;
    memcpy(item->arguments, arguments, nbytes);
    *(stream->first ? &stream->last->next : &stream->first) = item;
    stream->last = item;
    stream->added++;
    return 0;
}

static host_event end_of(void *name) {
    host_stream *stream = name ? stream_named(name) : NULL;
    return (host_event){stream, stream ? stream->added : 0};
}

void host_finish(void *name) {
    host_event end = end_of(name);
    reach(&end);
}

/* The tests count the heap's blocks, so events, which may last, come from elsewhere. */
static host_event events[MOST_STREAMS];
static bool event_in_use[MOST_STREAMS];

int qp_runtime_make_event(void **out) {
    bool *unused = memchr(event_in_use, false, sizeof event_in_use);
    if (!unused)
        abort();
    *unused = true;
    *out = &events[unused - event_in_use];
    return qp_runtime_record(*out, NULL);
}

int qp_runtime_free_event(void *event) {
    event_in_use[(host_event *)event - events] = false;
    return 0;
}

int qp_runtime_record(void *event, void *stream) {
    *(host_event *)event = end_of(stream);
    return 0;
}

int qp_runtime_wait_for_all(void) {
    for (int i = 0; i < MOST_STREAMS; i++)
        host_finish(streams[i].name);
    return 0;
}

int qp_runtime_wait_for(void *event) {
    reach(event);
    return 0;
}

int qp_runtime_queue_wait(void *event, void *stream) {
    return host_queue(stream, reach, event, sizeof(host_event));
}
