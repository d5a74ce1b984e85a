#include "lib/analysis/still-open.h"

struct writing {
    nt_metadata *metadata;
    int64_t time;
    nt_clock clock;
    nt_consumer consumer;
    nt_error *error;
    size_t count, request_count;
};

static int write_one(void *context, const nt_derived *open) {
    struct writing *writing = context;
    NT_CLEANUP(nt_buf_deinit) nt_buf payload = {0};
    NT_CLEANUP(nt_buf_deinit) nt_buf details = {0};
    nt_recorder_event event = {.kind = NT_RECORDER_STILL_OPEN,
                               .what = nt_tracker_word(open->kind),
                               .since = nt_clock_to_utc(writing->clock, open->began)};
    nt_record record = {.time = writing->time,
                        .metadata = writing->metadata,
                        .thread = open->thread,
                        .capture = open->thread,
                        .stack = open->stack};
    nt_event_labels ids = {0};
    bool is_request = NT_WANT(open->kind) & NT_WANT_REQUESTS;

    /* An activity that may have ended unseen must not become a certain one in the next file. */
    if ((open->kind == NT_ACTIVITY && open->activity.doubtful) ||
        (is_request && !nt_requests_restate(open->underway, &event, &ids)) ||
        (is_request ? writing->request_count++ : writing->count++) >= NT_STILL_OPEN_MAX)
        return 0;
    if (open->kind == NT_LOCK_WAIT) {
        event.lock = (int64_t)open->lock.id;
        event.owner = (int64_t)open->lock.local_tid;
        if (open->underway)
            ids.activity = open->underway->id;
    } else if (open->kind == NT_SERIES_LIMIT) {
        event.provider = NT_NAME_METRICS;
        event.name = open->limit.argument;
    } else if (open->kind == NT_ACTIVITY) {
        nt_activity_put_details(&details, open);
        event.provider = open->activity.provider;
        event.name = (const char *)open->activity.name.data;
        event.details = nt_buf_text(&details);
        ids.activity = open->activity.id;
    }
    nt_recorder_event_write(&payload, &event);
    if (payload.failed || details.failed)
        return -ENOMEM;
    if (!nt_guid_is_zero(&ids.activity)) {
        record.labels = nt_event_labels_new();
        if (!record.labels)
            return -ENOMEM;
        record.labels->activity = ids.activity;
        record.labels->related_activity = ids.related_activity;
    }
    record.payload = payload.data;
    record.size = (uint32_t)payload.size;

    int r = writing->consumer.take(writing->consumer.context, &record, writing->error);
    nt_event_labels_unref(record.labels);
    return r;
}

int nt_still_open_write(nt_tracker *tracker, nt_metadata *metadata, int64_t time, nt_clock clock,
                        nt_consumer consumer, nt_error *error) {
    struct writing writing = {metadata, time, clock, consumer, .error = error};
    const nt_sweep sweep = {NT_WANT_OPEN, NT_STILL_OPEN, time, true,
                            .observer = {write_one, &writing}};

    return nt_tracker_sweep(tracker, &sweep, NULL);
}
