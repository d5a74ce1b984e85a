#include "lib/analysis/summarizer.h"

#include "lib/analysis/cpu.h"
#include "lib/analysis/heaviest.h"
#include "lib/analysis/topics.h"
#include "lib/analysis/traffic.h"
#include "lib/base/text.h"

#define GROUP(group) (1U << (group))
#define TRAFFIC_GROUPS (GROUP(NT_SUMMARY_REQUESTS) | GROUP(NT_SUMMARY_CALLS))
#define EVENT_GROUPS ((GROUP(NT_COUNT(group_topics)) - 1) | TRAFFIC_GROUPS)
#define OLDEST_GENERATION 2

/* A process's silence is filled with rows for at most this long. A live one reports every 10 s. */
#define SILENCE_MAX NT_HOUR

/* A row's usage is whole if its readings span all but this much of its processes' time. */
#define USAGE_SLACK NT_SECOND

/* A row follows this many methods, so each with 3% of its CPU time is among them. */
#define METHOD_SLOTS 32
#define METHOD_NAME_MAX 256
#define METHOD_NAMES_MEMORY_MAX (2 * NT_MIB)
#define OTHER_METHODS "[other methods]"
#define STACKS_MEMORY_MAX NT_MIB

/* A row follows the first this many routes, and as many dependencies. The rest are "other". */
#define PARTS_FOLLOWED 64
#define PARTS_MEMORY_MAX (32 * NT_MIB)

/* A row names the first this many places in which its processes ran. */
#define PLACES_MAX 16

static const struct {
    nt_summary_group group;
    nt_topic topic;
    size_t written; /* A line names this many: those that took most time. */
    const char *other;
} traffics[NT_TRAFFIC_KINDS] = {
    [NT_TRAFFIC_REQUESTS] = {NT_SUMMARY_REQUESTS, NT_TOPIC_REQUESTS, 20, "[other routes]"},
    [NT_TRAFFIC_CALLS] = {NT_SUMMARY_CALLS, NT_TOPIC_CALLS, 10, "[other dependencies]"},
};

static const nt_topic group_topics[] = {
    [NT_SUMMARY_GC] = NT_TOPIC_GC,
    [NT_SUMMARY_EXCEPTIONS] = NT_TOPIC_EXCEPTIONS,
    [NT_SUMMARY_LOCKS] = NT_TOPIC_LOCKS,
    [NT_SUMMARY_THREAD_POOL] = NT_TOPIC_THREAD_POOL,
};

struct row {
    nt_summary_row figures;
    unsigned on, off;  /* These groups were so for some of its time and processes. */
    int64_t unmetered; /* Its processes were attached this long without readings of their usage. */
    nt_heavy *methods; /* It is NULL until the first CPU sample. */
    nt_dict places;    /* Only its keys matter. */
    struct traffic {
        uint64_t recorded;
        nt_dict parts; /* It holds nt_latencies by name. */
        nt_latencies other;
    } traffic[NT_TRAFFIC_KINDS];
};

/* This is what it keeps for each process. */
struct tally {
    struct row *row; /* The row last used is valid for this span and generation. */
    nt_interval span;
    uint64_t generation;
    const struct row *counted; /* This is the last row whose `processes` includes it. */
    const struct row *throttled_row;
    uint64_t throttled;
};

static struct row *find_row(nt_summarizer *summarizer, const nt_process *process, int64_t time,
                            nt_interval *span) {
    int64_t utc = nt_clock_to_utc(summarizer->analysis->clock, time);
    int64_t into = nt_time_past(utc, NT_SUMMARY_INTERVAL);
    nt_buf *key = &summarizer->key;

    nt_buf_clear(key);
    nt_buf_put_u64(key, (uint64_t)(utc - into));
    for (nt_process_label label = 0; label < NT_PROCESS_LABELS; label++) {
        if (nt_process_label_table[label].shown & NT_SHOWN_IN_SUMMARIES)
            nt_buf_put_text(key, nt_process_labels_get(&process->labels, label));
        nt_buf_put_u8(key, 0);
    }

    struct row *row =
        key->failed ? NULL : nt_dict_insert(&summarizer->rows, nt_buf_span(key), sizeof(*row));
    if (!row) {
        summarizer->status = -ENOMEM;
        return NULL;
    }
    row->figures.time = utc - into;

    const char *value = (const char *)nt_dict_key(row).data + sizeof(uint64_t);
    for (nt_process_label label = 0; label < NT_PROCESS_LABELS; value += strlen(value) + 1)
        row->figures.labels[label++] = value;
    *span = (nt_interval){time - into, time - into + NT_SUMMARY_INTERVAL};
    return row;
}

static NT_NOINLINE struct row *change_row(nt_summarizer *summarizer, void **state,
                                          const nt_process *process, int64_t time) {
    struct tally *tally = *state ? *state : (*state = calloc(1, sizeof(*tally)));

    if (!tally) {
        summarizer->status = -ENOMEM;
        return NULL;
    }
    if (tally->generation != summarizer->generation)
        *tally = (struct tally){.generation = summarizer->generation};
    return tally->row = find_row(summarizer, process, time, &tally->span);
}

/* Returns NULL when out of memory. */
static inline struct row *row_at(nt_summarizer *summarizer, void **state, const nt_process *process,
                                 int64_t time) {
    const struct tally *tally = *state;

    if (NT_LIKELY(tally && tally->row && tally->generation == summarizer->generation &&
                  nt_interval_has(tally->span, time)))
        return tally->row;
    return change_row(summarizer, state, process, time);
}

static int take(void *context, void **state, const nt_record *record, nt_error *error NT_UNUSED) {
    nt_summarizer *summarizer = context;
    bool late = record->time < summarizer->time;

    summarizer->time = NT_MAX(summarizer->time, record->time);
    if (NT_UNLIKELY(summarizer->discarding || !record->metadata))
        return 0;

    struct row *row = row_at(summarizer, state, nt_record_process(record), record->time);
    if (NT_LIKELY(row)) {
        row->figures.events++;
        row->figures.late_events += late;
    }
    return 0;
}

static void add_place(nt_summarizer *summarizer, struct row *row, const nt_process *process) {
    nt_buf *key = &summarizer->key;
    size_t before = row->places.bytes;

    nt_buf_clear(key);
    if (row->places.count == PLACES_MAX || summarizer->part_bytes > PARTS_MEMORY_MAX ||
        !nt_process_labels_put_place(key, &process->labels))
        return;
    if (key->failed || !nt_dict_insert(&row->places, nt_buf_span(key), 0))
        summarizer->status = -ENOMEM;
    summarizer->part_bytes += row->places.bytes - before;
}

static void add_coverage(nt_summarizer *summarizer, void **state, const nt_derived *coverage) {
    int64_t until = nt_derived_end(coverage);
    unsigned on = 0;

    if (!coverage->coverage.stated)
        return;
    for (size_t group = 0; group < NT_COUNT(group_topics); group++)
        on |= coverage->coverage.topics & NT_TOPIC(group_topics[group]) ? GROUP(group) : 0;
    if (coverage->coverage.topics & NT_TOPIC(NT_TOPIC_CPU))
        on |= GROUP(NT_SUMMARY_CPU_SAMPLES);
    for (nt_traffic kind = 0; kind < NT_TRAFFIC_KINDS; kind++)
        if (coverage->coverage.topics & NT_TOPIC(traffics[kind].topic))
            on |= GROUP(traffics[kind].group);
    for (int64_t time = NT_MAX(coverage->start, until - SILENCE_MAX); time < until;) {
        struct row *row = row_at(summarizer, state, nt_derived_process(coverage), time);
        struct tally *tally = *state;

        if (!row)
            return;

        int64_t length = NT_MIN(until, tally->span.until) - time;
        row->on |= on;
        row->off |= (EVENT_GROUPS | GROUP(NT_SUMMARY_CPU_SAMPLES)) & ~on;
        row->unmetered += length;
        row->figures.attached += (uint64_t)length;
        for (nt_traffic kind = 0; kind < NT_TRAFFIC_KINDS; kind++)
            row->traffic[kind].recorded += on & GROUP(traffics[kind].group) ? (uint64_t)length : 0;
        if (tally->counted != row)
            add_place(summarizer, row, nt_derived_process(coverage));
        row->figures.processes += tally->counted != row;
        tally->counted = row;
        time = tally->span.until;
    }
}

static void add_usage(struct row *row, struct tally *tally, const nt_derived *usage) {
    row->on |= GROUP(NT_SUMMARY_CPU);
    row->unmetered -= usage->duration;
    row->figures.cpu += (uint64_t)usage->usage.cpu;
    if (usage->usage.throttled < 0)
        return;
    if (tally->throttled_row != row)
        tally->throttled = 0;
    tally->throttled_row = row;
    tally->throttled += (uint64_t)usage->usage.throttled;

    /* A service's processes mostly share a cgroup, whose figure a sum would multiply. */
    row->on |= GROUP(NT_SUMMARY_THROTTLING);
    row->figures.throttled = NT_MAX(row->figures.throttled, tally->throttled);
}

/* Returns a name that lasts as long as the rows, or NULL when out of memory. */
static const char *method_of(nt_summarizer *summarizer, const nt_derived *sample) {
    if (nt_stacks_memory(&summarizer->stacks) > STACKS_MEMORY_MAX)
        nt_stacks_deinit(&summarizer->stacks);
    summarizer->stacks.fold = true;

    const nt_named_stack *stack =
        nt_stacks_name(&summarizer->stacks, nt_derived_process(sample), sample->stack);
    if (!stack)
        return NULL;

    const nt_frame *caller = nt_cpu_caller(&summarizer->stacks, stack, sample->cpu.part);
    nt_span name = nt_text_prefix(nt_span_of(caller->readable), METHOD_NAME_MAX);
    if (summarizer->methods.bytes > METHOD_NAMES_MEMORY_MAX &&
        !nt_dict_find(&summarizer->methods, name))
        return OTHER_METHODS;

    const void *entry = nt_dict_insert(&summarizer->methods, name, 1);
    return entry ? (const char *)nt_dict_key(entry).data : NULL;
}

static void add_sample(nt_summarizer *summarizer, struct row *row, const nt_derived *sample) {
    const char *method = method_of(summarizer, sample);

    row->on |= GROUP(NT_SUMMARY_CPU_SAMPLES);
    row->figures.cpu_sampled += sample->cpu.time;
    if (!row->methods && (row->methods = calloc(METHOD_SLOTS, sizeof(*row->methods))))
        summarizer->slot_bytes += METHOD_SLOTS * sizeof(*row->methods);
    if (method && row->methods)
        nt_heaviest_add(row->methods, METHOD_SLOTS, method, sample->cpu.time);
    else
        summarizer->status = -ENOMEM;
}

static void add_traffic(nt_summarizer *summarizer, struct row *row, const nt_derived *derived) {
    struct traffic *traffic = &row->traffic[nt_traffic_of(derived)];
    nt_span name = nt_span_of(nt_traffic_name(derived));
    nt_latencies *part = nt_dict_find(&traffic->parts, name);

    if (!part && traffic->parts.count < PARTS_FOLLOWED &&
        summarizer->part_bytes < PARTS_MEMORY_MAX) {
        size_t before = traffic->parts.bytes;

        part = nt_dict_insert(&traffic->parts, name, sizeof(*part));
        summarizer->part_bytes += traffic->parts.bytes - before;
        if (!part)
            summarizer->status = -ENOMEM;
    }
    row->on |= GROUP(traffics[nt_traffic_of(derived)].group);
    nt_traffic_count(part ?: &traffic->other, derived);
}

/* Nobody knows where in the stretch they were, which ends just after an interval as usage does. */
static void add_cpu_loss(nt_summarizer *summarizer, void **state, const nt_derived *loss) {
    int64_t slack = NT_MIN(loss->duration / 2, USAGE_SLACK);
    int64_t until = nt_derived_end(loss) - slack;

    for (int64_t time = NT_MAX(loss->start + slack, until - SILENCE_MAX); time <= until;) {
        struct row *row = row_at(summarizer, state, nt_derived_process(loss), time);

        if (!row)
            return;
        row->on |= GROUP(NT_SUMMARY_CPU_SAMPLES);
        row->off |= GROUP(NT_SUMMARY_CPU_SAMPLES);
        time = ((const struct tally *)*state)->span.until;
    }
}

static void add_time(uint64_t *sum, uint64_t *longest, const nt_derived *derived) {
    *sum += (uint64_t)derived->duration;
    *longest = NT_MAX(*longest, (uint64_t)nt_derived_age(derived));
}

static void add_to_row(struct row *row, struct tally *tally, const nt_derived *derived) {
    nt_summary_row *figures = &row->figures;

    switch (derived->kind) {
    case NT_GC_PAUSE:
        row->on |= GROUP(NT_SUMMARY_GC);
        add_time(&figures->gc_pause, &figures->gc_pause_max, derived);
        break;
    case NT_COLLECTION:
        row->on |= GROUP(NT_SUMMARY_GC);
        figures->gc_count++;
        figures->gc_gen2_count += derived->gc.generation == OLDEST_GENERATION;
        break;
    case NT_HEAP:
        row->on |= GROUP(NT_SUMMARY_GC);
        figures->heap_bytes = NT_MAX(figures->heap_bytes, derived->heap.bytes);
        figures->large_heap_bytes =
            NT_MAX(figures->large_heap_bytes, derived->heap.parts[NT_HEAP_LARGE]);
        break;
    case NT_EXCEPTION:
        row->on |= GROUP(NT_SUMMARY_EXCEPTIONS);
        figures->exceptions++;
        break;
    case NT_LOCK_WAIT:
        row->on |= GROUP(NT_SUMMARY_LOCKS);
        figures->lock_waits += !derived->repeated;
        add_time(&figures->lock_wait, &figures->lock_wait_max, derived);
        break;
    case NT_STARVATION:
        row->on |= GROUP(NT_SUMMARY_THREAD_POOL);
        figures->starvations++;
        break;
    case NT_USAGE:
        add_usage(row, tally, derived);
        break;
    case NT_MEMORY:
        row->on |= GROUP(NT_SUMMARY_CPU);
        figures->rss_bytes = NT_MAX(figures->rss_bytes, derived->memory.rss);
        break;
    case NT_LOSS:
        figures->lost_events += derived->loss.count;
        row->off |= derived->loss.kind == NT_LOSS_COUNTED ? 0 : EVENT_GROUPS;
        break;
    default:
        break;
    }
}

static int notice(void *context, void **state, const nt_derived *derived) {
    if (derived->kind == NT_COVERAGE) {
        add_coverage(context, state, derived);
        return 0;
    }
    if (derived->kind == NT_CPU_LOSS) {
        add_cpu_loss(context, state, derived);
        return 0;
    }
    if (derived->kind == NT_RECORDER) {
        /* The event may change the process's labels, and so its row. */
        if (*state)
            ((struct tally *)*state)->row = NULL;
        return 0;
    }

    bool is_traffic = derived->kind == NT_REQUEST || derived->kind == NT_CALL;
    if (is_traffic && !nt_traffic_name(derived))
        return 0;

    /* A part ends with a reading of the usage, which is taken just after its interval. */
    bool is_part = derived->kind == NT_USAGE || derived->ending == NT_ONGOING;
    struct row *row = row_at(context, state, nt_derived_process(derived),
                             is_part ? nt_derived_middle(derived) : nt_derived_end(derived));
    if (row && derived->kind == NT_CPU_SAMPLE)
        add_sample(context, row, derived);
    else if (row && is_traffic)
        add_traffic(context, row, derived);
    else if (row)
        add_to_row(row, *state, derived);
    return 0;
}

static void forget(void *context NT_UNUSED, void *state) {
    free(state);
}

void nt_summarizer_discarded(nt_summarizer *summarizer, const nt_process *process, uint64_t count) {
    nt_interval span;
    struct row *row = find_row(summarizer, process, summarizer->time, &span);

    if (row)
        row->figures.discarded_events += count;
}

static int compare_rows(const void *a, const void *b) {
    const nt_summary_row *first = &(*(const struct row *const *)a)->figures;
    const nt_summary_row *second = &(*(const struct row *const *)b)->figures;

    if (first->time != second->time)
        return first->time < second->time ? -1 : 1;
    for (nt_process_label label = 0; label < NT_PROCESS_LABELS; label++)
        if (strcmp(first->labels[label], second->labels[label]) != 0)
            return strcmp(first->labels[label], second->labels[label]);
    return 0;
}

static int compare_methods(const void *a, const void *b) {
    const nt_summary_method *first = a;
    const nt_summary_method *second = b;

    if (first->cpu != second->cpu)
        return first->cpu > second->cpu ? -1 : 1;
    return strcmp(first->name, second->name);
}

static int compare_parts(const void *a, const void *b) {
    const nt_summary_part *first = a;
    const nt_summary_part *second = b;

    if (first->latencies.time != second->latencies.time)
        return first->latencies.time > second->latencies.time ? -1 : 1;
    return strcmp(first->name, second->name);
}

/* The result borrows `parts`. */
static nt_summary_traffic sum_up_traffic(const struct row *row, nt_traffic kind,
                                         nt_summary_part parts[PARTS_FOLLOWED]) {
    const struct traffic *traffic = &row->traffic[kind];
    nt_summary_traffic sum = {traffic->other, traffic->recorded, .parts = parts};
    nt_summary_part other = {traffics[kind].other, traffic->other};
    size_t count = 0;

    for (const nt_latencies *part = NULL; (part = nt_dict_next(&traffic->parts, part));) {
        parts[count++] = (nt_summary_part){(const char *)nt_dict_key(part).data, *part};
        nt_latencies_merge(&sum.all, part);
    }
    qsort(parts, count, sizeof(*parts), compare_parts);
    sum.part_count = NT_MIN(count, traffics[kind].written);
    for (size_t i = sum.part_count; i < count; i++)
        nt_latencies_merge(&other.latencies, &parts[i].latencies);
    if (other.latencies.count)
        parts[sum.part_count++] = other;
    return sum;
}

static void write_row(struct row *row, const nt_summary_source *source, nt_buf *out) {
    nt_summary_method methods[METHOD_SLOTS];
    nt_summary_part routes[PARTS_FOLLOWED];
    nt_summary_part dependencies[PARTS_FOLLOWED];
    nt_span places[PLACES_MAX];
    nt_summary_row figures = row->figures;
    size_t count = 0;

    for (; row->methods && count < METHOD_SLOTS && row->methods[count].key; count++)
        methods[count] = (nt_summary_method){row->methods[count].key, row->methods[count].weight};
    qsort(methods, count, sizeof(*methods), compare_methods);
    figures.methods = methods;
    figures.method_count = NT_MIN(count, NT_SUMMARY_METHODS);
    figures.requests = sum_up_traffic(row, NT_TRAFFIC_REQUESTS, routes);
    figures.calls = sum_up_traffic(row, NT_TRAFFIC_CALLS, dependencies);
    figures.places = places;
    for (const void *place = NULL; (place = nt_dict_next(&row->places, place));)
        places[figures.place_count++] = nt_dict_key(place);

    if (row->unmetered > USAGE_SLACK)
        row->off |= GROUP(NT_SUMMARY_CPU) | GROUP(NT_SUMMARY_THROTTLING);
    for (size_t group = 0; group < NT_SUMMARY_GROUPS; group++)
        if (row->on & GROUP(group))
            figures.coverage[group] =
                row->off & GROUP(group) ? NT_COVERAGE_PARTIAL : NT_COVERAGE_FULL;
    figures.processes = NT_MAX(figures.processes, 1);
    nt_summary_format(out, source, &figures);
}

int nt_summarizer_write(nt_summarizer *summarizer, const nt_summary_source *source, nt_buf *out) {
    NT_ARRAY(struct row *) sorted = {0};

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
    for (struct row *row = NULL; (row = nt_dict_next(&summarizer->rows, row));) {
        free(row->methods);
        nt_dict_deinit(&row->places);
        for (nt_traffic kind = 0; kind < NT_TRAFFIC_KINDS; kind++)
            nt_dict_deinit(&row->traffic[kind].parts);
    }
    nt_dict_deinit(&summarizer->rows);
    nt_dict_deinit(&summarizer->methods);
    nt_stacks_deinit(&summarizer->stacks);
    summarizer->slot_bytes = summarizer->part_bytes = 0;
    summarizer->generation++;
    summarizer->status = 0;
}

size_t nt_summarizer_memory(const nt_summarizer *summarizer) {
    return summarizer->rows.bytes + summarizer->methods.bytes + summarizer->slot_bytes +
           summarizer->part_bytes;
}

void nt_summarizer_init(nt_summarizer *summarizer, nt_analysis *analysis) {
    *summarizer = (nt_summarizer){
        .subscriber = {.wanted = NT_WANT(NT_GC_PAUSE) | NT_WANT(NT_COLLECTION) | NT_WANT(NT_HEAP) |
                                 NT_WANT(NT_EXCEPTION) | NT_WANT(NT_LOCK_WAIT) |
                                 NT_WANT(NT_STARVATION) | NT_WANT(NT_USAGE) | NT_WANT(NT_MEMORY) |
                                 NT_WANT(NT_COVERAGE) | NT_WANT(NT_LOSS) | NT_WANT(NT_RECORDER) |
                                 NT_WANT(NT_CPU_SAMPLE) | NT_WANT(NT_CPU_LOSS) | NT_WANT_REQUESTS,
                       .in_parts = true,
                       .context = summarizer,
                       .take = take,
                       .notice = notice,
                       .forget = forget},
        .analysis = analysis,
    };
    nt_analysis_subscribe(analysis, &summarizer->subscriber);
}

void nt_summarizer_deinit(nt_summarizer *summarizer) {
    nt_summarizer_clear(summarizer);
    nt_buf_deinit(&summarizer->key);
}
