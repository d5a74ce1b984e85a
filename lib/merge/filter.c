#include "lib/merge/filter.h"

#define UNIT_SUFFIX ".service"

enum verdict {
    VERDICT_NONE,
    VERDICT_LEFT,
    VERDICT_TAKEN,
};

void nt_filter_init(nt_filter *filter, const nt_selection *selection, nt_clock clock,
                    nt_consumer consumer) {
    *filter = (nt_filter){
        .selection = selection,
        .range = nt_selection_range(selection, clock),
        .consumer = consumer,
    };
}

static void release_attached(nt_filter *filter) {
    while (filter->attached.count)
        nt_process_unref(filter->attached.items[--filter->attached.count]);
}

void nt_filter_deinit(nt_filter *filter) {
    release_attached(filter);
    free(filter->attached.items);
    nt_map_deinit(&filter->services);
    for (size_t i = 0; i < NT_FILTER_TYPES_KEPT; i++)
        nt_metadata_unref(filter->types[i].metadata);
    nt_buf_deinit(&filter->scratch);
    *filter = (nt_filter){0};
}

static bool takes_pid(const nt_selection *selection, uint64_t pid) {
    for (size_t i = 0; i < selection->pids.count; i++)
        if (selection->pids.items[i] == pid)
            return true;
    return selection->pids.count == 0;
}

/* As for systemctl, a unit's suffix may be left out. */
static int takes_unit(nt_filter *filter, const nt_record *record) {
    const nt_patterns *services = &filter->selection->services;
    NT_CLEANUP(nt_buf_deinit) nt_buf name = {0};
    nt_story story;
    int r = nt_story_read(record->metadata, nt_record_payload(record), &filter->scratch, &story);

    if (r <= 0 || story.kind != NT_STORY_ATTACH || !*story.unit)
        return NT_MIN(r, 0);
    if (nt_patterns_match(services, story.unit))
        return 1;

    const char *suffix = strrchr(story.unit, '.');
    if (!suffix || strcmp(suffix, UNIT_SUFFIX) != 0)
        return 0;
    nt_buf_put(&name, story.unit, (size_t)(suffix - story.unit));
    return name.failed ? -ENOMEM : nt_patterns_match(services, nt_buf_text(&name));
}

static int takes_service(nt_filter *filter, const nt_record *record) {
    const nt_process *process = nt_record_process(record);
    nt_map_entry *known = nt_map_insert(&filter->services, process->serial);

    if (!known)
        return -ENOMEM;
    if (known->number == VERDICT_NONE && process->name)
        known->number = nt_patterns_match(&filter->selection->services, process->name)
                            ? VERDICT_TAKEN
                            : VERDICT_LEFT;

    int r = known->number != VERDICT_TAKEN && nt_record_is_story(record)
                ? takes_unit(filter, record)
                : 0;
    if (r > 0)
        known->number = VERDICT_TAKEN;
    return r < 0 ? r : known->number == VERDICT_TAKEN;
}

/* What the daemon says about the host, such as a gap, concerns every process. */
static int takes_process(nt_filter *filter, const nt_record *record) {
    const nt_selection *selection = filter->selection;
    uint64_t pid = nt_record_process(record)->identity.pid;

    if (pid == 0 && selection->with_story && nt_record_is_story(record))
        return 1;
    if (!takes_pid(selection, pid))
        return 0;
    return selection->services.count ? takes_service(filter, record) : 1;
}

static bool takes_type(nt_filter *filter, const nt_record *record) {
    nt_metadata *metadata = record->metadata;
    size_t slot = (uintptr_t)metadata / sizeof(*metadata) % NT_FILTER_TYPES_KEPT;

    if (!metadata || (filter->selection->with_story && nt_record_is_story(record)))
        return true;
    if (filter->types[slot].metadata != metadata) {
        nt_metadata_unref(filter->types[slot].metadata);
        filter->types[slot].metadata = nt_metadata_ref(metadata);
        filter->types[slot].taken = nt_selection_takes_type(filter->selection, metadata);
    }
    return filter->types[slot].taken;
}

/* The references keep a silent process, and so what stands for it, until the range begins. */
static int note_story(nt_filter *filter, const nt_record *record) {
    nt_process *process = nt_record_process(record);
    size_t at = 0;

    while (at < filter->attached.count && filter->attached.items[at] != process)
        at++;
    if (at < filter->attached.count && record->metadata->event_id == NT_STORY_DETACH) {
        filter->attached.items[at] = filter->attached.items[--filter->attached.count];
        nt_process_unref(process);
    } else if (at == filter->attached.count && record->metadata->event_id == NT_STORY_ATTACH) {
        if (!NT_ARRAY_PUSH(&filter->attached, process))
            return -ENOMEM;
        nt_process_ref(process);
    }
    return 0;
}

static int restate(nt_filter *filter, nt_process *process, const nt_standing *standing,
                   nt_error *error) {
    nt_thread *thread = nt_process_thread(process, 0);
    const nt_record record = {
        .time = filter->range.from,
        .metadata = standing->metadata,
        .thread = thread,
        .capture = thread,
        .payload = standing->payload.data,
        .size = (uint32_t)standing->payload.size,
    };
    int r = thread ? filter->consumer.take(filter->consumer.context, &record, error)
                   : nt_fail_memory(error);

    nt_thread_unref(thread);
    return r;
}

static int begin_range(nt_filter *filter, nt_error *error) {
    int r = 0;

    for (size_t i = 0; i < filter->attached.count; i++) {
        nt_process *process = filter->attached.items[i];

        for (size_t k = 0; r >= 0 && k < process->standing.count; k++)
            r = restate(filter, process, &process->standing.items[k], error);
    }
    release_attached(filter);
    return r;
}

static int take(void *context, const nt_record *record, nt_error *error) {
    nt_filter *filter = context;
    bool early = record->time < filter->range.from;
    int r = NT_UNLIKELY(filter->attached.count) && !early ? begin_range(filter, error) : 0;

    if (r < 0)
        return r;
    r = takes_process(filter, record);
    if (r > 0 && early)
        r = filter->selection->with_story && nt_record_is_story(record) ? note_story(filter, record)
                                                                        : 0;
    if (r < 0)
        return nt_fail_memory(error);
    if (r == 0 || record->time >= filter->range.until || !takes_type(filter, record))
        return 0;
    return filter->consumer.take(filter->consumer.context, record, error);
}

nt_consumer nt_filter_consumer(nt_filter *filter) {
    return nt_selection_limits(filter->selection) ? (nt_consumer){take, filter} : filter->consumer;
}
