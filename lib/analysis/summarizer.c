#include "lib/analysis/summarizer.h"

#include "lib/analysis/topics.h"
#include "lib/analysis/tracker.h"

#define GROUP(group) (1U << (group))
#define OLDEST_GENERATION 2

/* A process's silence is filled with rows for at most this long. A live one reports every 10 s. */
#define SILENCE_MAX NT_HOUR

static const nt_topic group_topics[] = {
    [NT_SUMMARY_GC] = NT_TOPIC_GC,
    [NT_SUMMARY_EXCEPTIONS] = NT_TOPIC_EXCEPTIONS,
    [NT_SUMMARY_LOCKS] = NT_TOPIC_LOCKS,
    [NT_SUMMARY_THREAD_POOL] = NT_TOPIC_THREAD_POOL,
};

struct row {
    nt_summary_row figures;
    unsigned on, off; /* groups that were, for some of its time and processes */
};

struct subject {
    nt_summarizer *summarizer;
    nt_list link;
    nt_process *process;
    nt_tracker tracker;
    int64_t accounted; /* up to when its coverage is in the rows */
    int64_t counted;   /* the last interval, in UTC, whose `processes` includes it */
    nt_story usage;    /* the last; of kind zero before the first */

    struct row *row; /* the one last used, and its stretch of the timeline */
    nt_interval span;
};

static struct row *find_row(struct subject *subject, int64_t time) {
    nt_summarizer *summarizer = subject->summarizer;
    int64_t utc = nt_clock_to_utc(summarizer->clock, time);
    int64_t into = nt_time_past(utc, NT_SUMMARY_INTERVAL);
    nt_buf *key = &summarizer->scratch;

    nt_buf_clear(key);
    nt_buf_put_u64(key, (uint64_t)(utc - into));
    nt_buf_put_text(key, nt_process_name(subject->process));
    subject->span = (nt_interval){time - into, time - into + NT_SUMMARY_INTERVAL};
    subject->row = key->failed
                       ? NULL
                       : nt_dict_insert(&summarizer->rows, nt_buf_span(key), sizeof(struct row));
    if (!subject->row) {
        summarizer->status = -ENOMEM;
        return NULL;
    }
    subject->row->figures.time = utc - into;
    subject->row->figures.service = (const char *)nt_dict_key(subject->row).data + sizeof(uint64_t);
    return subject->row;
}

static inline bool is_in_last_row(const struct subject *subject, int64_t time) {
    return subject->row && time >= subject->span.from && time < subject->span.until;
}

static struct row *row_at(struct subject *subject, int64_t time) {
    return is_in_last_row(subject, time) ? subject->row : find_row(subject, time);
}

static void add_wait(uint64_t *sum, uint64_t *longest, int64_t duration) {
    *sum += (uint64_t)duration;
    *longest = NT_MAX(*longest, (uint64_t)duration);
}

static int notice(void *context, const nt_happening *happening) {
    struct row *row = row_at(context, nt_happening_end(happening));

    if (!row)
        return 0;

    nt_summary_row *figures = &row->figures;
    nt_summary_group group = NT_SUMMARY_GC;
    if (happening->kind == NT_GC_PAUSE) {
        add_wait(&figures->gc_pause, &figures->gc_pause_max, happening->duration);
    } else if (happening->kind == NT_COLLECTION) {
        figures->gc_count++;
        figures->gc_gen2_count += happening->gc.generation == OLDEST_GENERATION;
    } else if (happening->kind == NT_HEAP) {
        figures->heap_bytes = NT_MAX(figures->heap_bytes, happening->heap.bytes);
    } else if (happening->kind == NT_EXCEPTION) {
        group = NT_SUMMARY_EXCEPTIONS;
        figures->exceptions++;
    } else if (happening->kind == NT_LOCK_WAIT) {
        group = NT_SUMMARY_LOCKS;
        figures->lock_waits++;
        add_wait(&figures->lock_wait, &figures->lock_wait_max, happening->duration);
    } else {
        group = NT_SUMMARY_THREAD_POOL;
        figures->starvations++;
    }
    row->on |= GROUP(group);
    return 0;
}

static struct subject *add_subject(nt_summarizer *summarizer, nt_process *process) {
    struct subject *subject = calloc(1, sizeof(*subject));

    if (!subject) {
        summarizer->status = -ENOMEM;
        return NULL;
    }
    subject->summarizer = summarizer;
    subject->process = nt_process_ref(process);
    subject->accounted = summarizer->time;
    subject->tracker.wanted = NT_WANT(NT_GC_PAUSE) | NT_WANT(NT_COLLECTION) | NT_WANT(NT_HEAP) |
                              NT_WANT(NT_EXCEPTION) | NT_WANT(NT_LOCK_WAIT) |
                              NT_WANT(NT_STARVATION);
    subject->tracker.observer = (nt_observer){notice, subject};
    nt_list_append(&summarizer->subjects, &subject->link);
    return process->user = subject;
}

static inline struct subject *subject_of(nt_summarizer *summarizer, nt_process *process) {
    return NT_LIKELY(process->user) ? process->user : add_subject(summarizer, process);
}

static void subject_free(struct subject *subject) {
    nt_list_remove(&subject->link);
    nt_tracker_deinit(&subject->tracker);
    subject->process->user = NULL;
    nt_process_unref(subject->process);
    free(subject);
}

static unsigned groups_on(struct subject *subject) {
    const nt_process *process = subject->process;
    unsigned topics = 0;
    unsigned groups = 0;
    nt_story story;

    for (size_t i = 0; i < process->standing.count; i++)
        if (nt_story_read(process->standing.items[i].metadata,
                          nt_buf_span(&process->standing.items[i].payload),
                          &subject->summarizer->scratch, &story) > 0 &&
            story.kind == NT_STORY_SESSION_START)
            topics |= nt_topics_of_providers(story.providers);
    for (size_t group = 0; group < NT_COUNT(group_topics); group++)
        groups |= topics & NT_TOPIC(group_topics[group]) ? GROUP(group) : 0;
    return groups;
}

/* A record can outlive its process's Detach, as that of a trigger on its exit does. */
static bool is_attached(const struct subject *subject) {
    return subject->process->standing.count > 0;
}

/* The standing story changes only after a story event, so it has held since the last of those. */
static void account(struct subject *subject) {
    int64_t until = subject->summarizer->time;
    int64_t time = is_attached(subject) ? NT_MAX(subject->accounted, until - SILENCE_MAX) : until;
    unsigned on = groups_on(subject);

    for (struct row *row; time < until && (row = row_at(subject, time));) {
        row->on |= on;
        row->off |= ~on & (GROUP(NT_COUNT(group_topics)) - 1);
        row->figures.processes += subject->counted != row->figures.time;
        subject->counted = row->figures.time;
        time = subject->span.until;
    }
    subject->accounted = until;
}

static uint64_t growth(int64_t before, int64_t after) {
    return after > before ? (uint64_t)after - (uint64_t)before : 0;
}

/* Readings are totals, so the first tells nothing yet of the interval that it falls in. */
static void take_usage(struct subject *subject, int64_t time, const nt_story *usage) {
    struct row *row = row_at(subject, time);
    unsigned groups =
        GROUP(NT_SUMMARY_CPU) | (usage->throttled < 0 ? 0 : GROUP(NT_SUMMARY_THROTTLING));

    if (!row)
        return;
    row->on |= groups;
    row->figures.rss_bytes = NT_MAX(row->figures.rss_bytes, growth(0, usage->rss));
    if (subject->usage.kind) {
        row->figures.cpu += growth(subject->usage.cpu, usage->cpu);
        /* A service's processes mostly share a cgroup, whose figure a sum would multiply. */
        row->figures.throttled =
            NT_MAX(row->figures.throttled, growth(subject->usage.throttled, usage->throttled));
    } else {
        row->off |= groups;
    }
    subject->usage =
        (nt_story){.kind = usage->kind, .cpu = usage->cpu, .throttled = usage->throttled};
}

static void take_story(struct subject *subject, const nt_record *record) {
    nt_story story;

    account(subject);
    if (nt_story_read(record->metadata, nt_record_payload(record), &subject->summarizer->scratch,
                      &story) <= 0)
        return;
    if (story.kind == NT_STORY_USAGE)
        take_usage(subject, record->time, &story);
    else if (story.kind == NT_STORY_DETACH)
        subject_free(subject);
}

static NT_NOINLINE void take_any(nt_summarizer *summarizer, const nt_record *record) {
    bool late = record->time < summarizer->time;

    summarizer->time = NT_MAX(summarizer->time, record->time);

    struct subject *subject = subject_of(summarizer, nt_record_process(record));
    struct row *row = subject ? row_at(subject, record->time) : NULL;
    if (NT_UNLIKELY(!row))
        return;
    if (record->metadata) {
        row->figures.events++;
        row->figures.late_events += late;
    } else {
        row->figures.lost_events += record->lost;
    }
    if (nt_record_is_custom(record))
        return;
    if (nt_tracker_take(&subject->tracker, record) < 0)
        summarizer->status = -ENOMEM;
    if (nt_record_is_story(record))
        take_story(subject, record);
}

void nt_summarizer_take(nt_summarizer *summarizer, const nt_record *record) {
    struct subject *subject = nt_record_process(record)->user;

    /* A flood's event only counts. */
    if (nt_record_is_custom(record) && record->time >= summarizer->time && subject &&
        is_in_last_row(subject, record->time)) {
        summarizer->time = record->time;
        subject->row->figures.events++;
    } else {
        take_any(summarizer, record);
    }
}

void nt_summarizer_miss(nt_summarizer *summarizer, const nt_record *record) {
    struct subject *subject = nt_record_process(record)->user;

    summarizer->time = NT_MAX(summarizer->time, record->time);
    if (subject && nt_record_is_story(record))
        take_story(subject, record);
}

void nt_summarizer_discarded(nt_summarizer *summarizer, nt_process *process, uint64_t count) {
    struct subject *subject = subject_of(summarizer, process);
    struct row *row = subject ? row_at(subject, summarizer->time) : NULL;

    if (!row)
        return;
    row->figures.discarded_events += count;
    /* One thing's start must not be paired with another's end across the hole. */
    nt_tracker_deinit(&subject->tracker);
    if (!is_attached(subject))
        subject_free(subject);
}

static int compare_rows(const void *a, const void *b) {
    const nt_summary_row *first = &(*(const struct row *const *)a)->figures;
    const nt_summary_row *second = &(*(const struct row *const *)b)->figures;

    if (first->time != second->time)
        return first->time < second->time ? -1 : 1;
    return strcmp(first->service, second->service);
}

static void write_row(struct row *row, const nt_summary_source *source, nt_buf *out) {
    for (size_t group = 0; group < NT_SUMMARY_GROUPS; group++)
        if (row->on & GROUP(group))
            row->figures.coverage[group] =
                row->off & GROUP(group) ? NT_COVERAGE_PARTIAL : NT_COVERAGE_FULL;
    row->figures.processes = NT_MAX(row->figures.processes, 1);
    nt_summary_format(out, source, &row->figures);
}

int nt_summarizer_write(nt_summarizer *summarizer, const nt_summary_source *source, nt_buf *out) {
    NT_ARRAY(struct row *) sorted = {0};

    NT_LIST_FOR_EACH (struct subject, subject, &summarizer->subjects, link)
        account(subject);
    for (struct row *row = NULL; (row = nt_dict_next(&summarizer->rows, row));)
        if (!NT_ARRAY_PUSH(&sorted, row))
            summarizer->status = -ENOMEM;
    if (sorted.count)
        qsort(sorted.items, sorted.count, sizeof(*sorted.items), compare_rows);
    for (size_t i = 0; i < sorted.count; i++)
        write_row(sorted.items[i], source, out);
    free(sorted.items);

    int r = summarizer->status < 0 ? summarizer->status : nt_buf_status(out);
    nt_summarizer_clear(summarizer);
    return r;
}

void nt_summarizer_clear(nt_summarizer *summarizer) {
    NT_LIST_FOR_EACH (struct subject, subject, &summarizer->subjects, link) {
        subject->row = NULL;
        subject->counted = 0;
        if (!is_attached(subject))
            subject_free(subject);
    }
    nt_dict_deinit(&summarizer->rows);
    summarizer->status = 0;
}

void nt_summarizer_init(nt_summarizer *summarizer) {
    *summarizer = (nt_summarizer){0};
    nt_list_init(&summarizer->subjects);
}

void nt_summarizer_deinit(nt_summarizer *summarizer) {
    if (!summarizer->subjects.next)
        return;
    NT_LIST_FOR_EACH (struct subject, subject, &summarizer->subjects, link)
        subject_free(subject);
    nt_dict_deinit(&summarizer->rows);
    nt_buf_deinit(&summarizer->scratch);
}
