#include "lib/diff/side.h"

#include <math.h>

#include "lib/analysis/cpu.h"
#include "lib/base/text.h"
#include "lib/decode/normalize.h"
#include "lib/report/traffic.h"
#include "lib/runtime/readable.h"

#define MEASURES_MEMORY_MAX (200 * NT_MIB)

/* Statements that begin with the same long list of columns differ only near their ends. */
#define SUBJECT_SIZE_MAX (NT_STATEMENT_MAX + 300)

/* This is one derived event on its way into the measures. */
struct entry {
    nt_side *side;
    nt_side_service *service;
    const nt_derived *derived;
    int block;
};

static double seconds_of(int64_t duration) {
    return (double)NT_MAX(duration, 0) / NT_SECOND;
}

/* Returns NULL when out of memory. */
static nt_side_service *service_of(nt_side *side, const nt_reported *reported) {
    nt_map_entry *entry = nt_map_insert(&side->by_serial, reported->process->serial);

    if (!entry || entry->pointer)
        return entry ? entry->pointer : NULL;

    NT_CLEANUP(nt_buf_deinit) nt_buf key = {0};
    nt_place_put_service_key(&key, &reported->process->labels);

    nt_side_service *service =
        key.failed ? NULL : nt_dict_insert(&side->services, nt_buf_span(&key), sizeof(*service));
    if (service && !service->width) {
        service->labels = &reported->process->labels;
        service->origin = reported->span.from;
        service->width = NT_SECOND;
    }
    return entry->pointer = service;
}

/* Returns the block that holds this time, and first widens the blocks until one does. */
static int block_at(nt_side_service *service, int64_t utc) {
    int64_t since = nt_time_clamp(NT_MAX(utc, service->origin) - service->origin);

    for (; since / service->width >= NT_BLOCKS; service->width *= 2) {
        nt_blocks_widen(service->requests);
        for (nt_measure_kind kind = 0; kind < NT_MEASURE_KINDS; kind++) {
            for (nt_measure *each = NULL; (each = nt_dict_next(&service->measures[kind], each));) {
                nt_blocks_widen(each->ratio.amounts);
                nt_blocks_widen(each->ratio.exposures);
            }
        }
    }
    return (int)(since / service->width);
}

static int add(const struct entry *entry, nt_measure_kind kind, nt_span subject, double amount,
               double exposure) {
    nt_dict *measures = &entry->service->measures[kind];

    subject = nt_text_prefix(subject, SUBJECT_SIZE_MAX);

    nt_measure *measure = nt_dict_find(measures, subject);
    if (!measure) {
        if (measures->count == NT_DIFF_SUBJECTS_MAX ||
            entry->side->measures_size > MEASURES_MEMORY_MAX) {
            entry->service->overflowed[kind] = true;
            return 0;
        }
        if (!(measure = nt_dict_insert(measures, subject, sizeof(*measure))))
            return -ENOMEM;
        entry->side->measures_size += sizeof(*measure) + subject.size;
    }
    if (nt_measure_table[kind].form == NT_MEASURE_TYPICAL) {
        if (nt_histogram_add(&measure->latencies, (uint64_t)amount) < 0)
            return -ENOMEM;
        amount = log1p(amount);
    }
    measure->ratio.amounts[entry->block] += amount;
    measure->ratio.exposures[entry->block] += exposure;
    measure->ratio.squares += amount * amount;
    measure->events++;
    measure->in_requests += entry->derived->route != NULL;
    return 0;
}

/* Adds to the kind `latency`, and to those for its mean and its failures. See measures.h. */
static int add_outcome(const struct entry *entry, nt_measure_kind latency, const char *name) {
    const nt_outcome *outcome = nt_outcome_of(entry->derived);
    double age = (double)nt_derived_age(entry->derived);
    nt_span subject = nt_span_of(name);
    int r = add(entry, latency + 2, subject, outcome->failed, 1);

    if (r == 0 && outcome->certain)
        r = add(entry, latency, subject, age, 1);
    if (r == 0 && outcome->certain)
        r = add(entry, latency + 1, subject, age, 1);
    return r;
}

static int add_request(const struct entry *entry) {
    const nt_derived *request = entry->derived;
    const nt_outcome *outcome = &request->request.outcome;

    entry->service->unfinished += request->ending == NT_STILL_OPEN && outcome->certain &&
                                  nt_derived_age(request) >= NT_DIFF_UNFINISHED;
    if (request->ending != NT_ENDED)
        return 0;
    entry->service->requests[entry->block]++;
    return add_outcome(entry, NT_MEASURE_LATENCY, request->route);
}

/* Adds to the kind `calls`, and to those for their outcome. */
static int count_call(const struct entry *entry, nt_measure_kind calls, const char *name) {
    return add(entry, calls, nt_span_of(name), 1, 0) ?: add_outcome(entry, calls + 1, name);
}

static int add_call(const struct entry *entry) {
    const nt_callee *callee = &entry->derived->call.callee;
    nt_buf *name = &entry->side->report.shared.scratch;

    if (entry->derived->ending != NT_ENDED || nt_callee_is_part(callee))
        return 0;

    int r = count_call(entry, NT_MEASURE_CALLS, callee->dependency);
    if (r < 0 || !*callee->operation)
        return r;
    nt_buf_clear(name);
    nt_callee_put(name, callee);
    return count_call(entry, NT_MEASURE_OPERATIONS, nt_buf_text(name)) ?: nt_buf_status(name);
}

static int add_allocation(const struct entry *entry) {
    nt_buf *name = &entry->side->report.shared.scratch;

    nt_buf_clear(name);
    nt_readable_type(name, entry->derived->allocation.type);
    return nt_buf_status(name)
               ?: add(entry, NT_MEASURE_TYPE_ALLOCATION, nt_buf_span(name),
                      (double)entry->derived->allocation.bytes, 0);
}

/* Charges the amount to the application's method, whose readable name outlasts a new build. */
static int add_by_method(const struct entry *entry, nt_measure_kind kind, nt_cpu_part part,
                         double amount, nt_profile *profile) {
    const nt_derived *derived = entry->derived;
    nt_stacks *stacks = &entry->side->report.shared.stacks;
    const nt_named_stack *stack =
        nt_stacks_name(stacks, nt_derived_process(derived), derived->stack);

    if (!stack || (profile && nt_profile_add(profile, stacks, part, derived) < 0))
        return -ENOMEM;
    return add(entry, kind, nt_span_of(nt_cpu_caller(stacks, stack, part)->readable), amount, 0);
}

/* The process has been past its start-up, and in the range, for `steady` by the event's end. */
static int add_derived(const struct entry *entry, int64_t steady) {
    const nt_derived *derived = entry->derived;
    const nt_span whole = nt_span_of("");
    double duration = (double)NT_MIN(derived->duration, steady);

    switch (derived->kind) {
    case NT_REQUEST:
        return add_request(entry);
    case NT_CALL:
        return add_call(entry);
    case NT_CPU_SAMPLE:
        if (add(entry, NT_MEASURE_CPU, whole, (double)derived->cpu.time, 0) < 0)
            return -ENOMEM;
        return add_by_method(entry, NT_MEASURE_METHOD_CPU, derived->cpu.part,
                             (double)derived->cpu.time, &entry->service->cpu);
    case NT_CPU_LOSS:
        entry->service->lost_samples += derived->loss.count;
        return 0;
    case NT_SAMPLE:
        return derived->sample.managed
                   ? add_by_method(entry, NT_MEASURE_METHOD_TIME, NT_CPU_APPLICATION, duration,
                                   &entry->service->running)
                   : 0;
    case NT_HEAP:
        return derived->heap.allocated_in && derived->heap.allocated_in <= steady
                   ? add(entry, NT_MEASURE_ALLOCATION, whole, (double)derived->heap.allocated,
                         seconds_of(derived->heap.allocated_in))
                   : 0;
    case NT_ALLOCATION:
        return add_allocation(entry);
    case NT_GC_PAUSE:
        return derived->gc.for_heap_snapshot ? 0
                                             : add(entry, NT_MEASURE_GC_PAUSES, whole, duration, 0);
    case NT_EXCEPTION:
        return add(entry, NT_MEASURE_EXCEPTIONS, derived->exception.type, 1, 0);
    case NT_LOCK_WAIT:
        return add_by_method(entry, NT_MEASURE_LOCK_WAITS, NT_CPU_UNKNOWN, duration, NULL);
    default:
        return 0;
    }
}

/* Returns when the process is that old, or the start of its span if that is later. */
static int64_t aged(const nt_reported *reported, int64_t age) {
    return NT_MAX(reported->span.from, reported->started > 0 ? reported->started + age : INT64_MIN);
}

static int notice(void *context, void **state, const nt_derived *derived) {
    nt_side *side = context;

    if (!*state)
        *state = nt_map_get(&side->report.by_serial, nt_derived_process(derived)->serial);

    const nt_reported *reported = *state;
    if (!reported || reported == side->report.host)
        return 0;

    int64_t end = nt_reported_utc(reported, nt_derived_end(derived));
    int64_t from = aged(reported, side->start_up);
    bool is_compiling = derived->kind == NT_CPU_SAMPLE && derived->cpu.part == NT_CPU_JIT;
    if (end < from || (is_compiling && side->start_up && end < aged(reported, NT_DIFF_WARMING)))
        return 0;

    nt_side_service *service = service_of(side, reported);
    if (!service)
        return -ENOMEM;
    return add_derived(&(struct entry){side, service, derived, block_at(service, end)}, end - from);
}

void nt_side_init(nt_side *side, nt_clock clock, bool filtered) {
    *side = (nt_side){
        .subscriber = {.wanted = NT_WANT_REQUESTS | NT_WANT(NT_CPU_SAMPLE) | NT_WANT(NT_CPU_LOSS) |
                                 NT_WANT(NT_SAMPLE) | NT_WANT(NT_HEAP) | NT_WANT(NT_ALLOCATION) |
                                 NT_WANT(NT_GC_PAUSE) | NT_WANT(NT_EXCEPTION) |
                                 NT_WANT(NT_LOCK_WAIT),
                       .in_parts = true,
                       .context = side,
                       .notice = notice},
        .start_up = NT_DIFF_START_UP,
    };
    nt_report_init(&side->report, &nt_view_processes, clock, filtered);
    nt_analysis_subscribe(&side->report.analysis, &side->subscriber);
    side->report.shared.stacks.fold = true;
}

void nt_side_deinit(nt_side *side) {
    nt_report_deinit(&side->report);
    for (nt_side_service *service = NULL; (service = nt_dict_next(&side->services, service));) {
        for (nt_measure_kind kind = 0; kind < NT_MEASURE_KINDS; kind++) {
            for (nt_measure *each = NULL; (each = nt_dict_next(&service->measures[kind], each));)
                nt_histogram_deinit(&each->latencies);
            nt_dict_deinit(&service->measures[kind]);
        }
        nt_profile_deinit(&service->cpu);
        nt_profile_deinit(&service->running);
        free(service->processes.items);
    }
    nt_dict_deinit(&side->services);
    nt_map_deinit(&side->by_serial);
    *side = (nt_side){0};
}

static void add_coverage(const nt_side *side, nt_side_service *service,
                         const nt_reported *reported) {
    const nt_interval span = reported->span;
    int64_t from = NT_MIN(aged(reported, side->start_up), span.until);

    service->seconds += seconds_of(span.until - from);
    service->start_up_seconds += seconds_of(from - span.from);
    service->warming_seconds +=
        seconds_of(NT_MIN(aged(reported, NT_DIFF_WARMING), span.until) - from);
    service->lost += reported->tracks[NT_TRACK_LOSS].total.sum;
    service->incomplete |= nt_reported_is_incomplete(reported);
    for (nt_topic topic = 0; topic < NT_TOPICS; topic++) {
        if (nt_reported_recorded(reported, topic) > NT_RECORDED_PARTLY)
            continue;
        for (nt_interval part = {from, from}; part.from < span.until; part.from = part.until) {
            int block = block_at(service, part.from);
            int64_t room = service->width - NT_MAX(part.from - service->origin, 0) % service->width;

            part.until = part.from + NT_MIN(room, span.until - part.from);
            service->recorded[topic][block] +=
                seconds_of(nt_coverage_time(&reported->coverage, topic, part));
        }
    }
}

int nt_side_finish(nt_side *side, bool damaged) {
    if (nt_report_finish(&side->report, damaged) < 0)
        return -ENOMEM;
    for (size_t i = 0; i < side->report.processes.count; i++) {
        const nt_reported *reported = side->report.processes.items[i];
        nt_side_service *service = service_of(side, reported);

        if (!service || !NT_ARRAY_PUSH(&service->processes, reported))
            return -ENOMEM;
        block_at(service, reported->span.until);
    }

    /* Only now are the blocks as wide as they will be. */
    for (nt_side_service *service = NULL; (service = nt_dict_next(&side->services, service));)
        for (size_t i = 0; i < service->processes.count; i++)
            add_coverage(side, service, service->processes.items[i]);
    return 0;
}
