#include "daemon/process/cpu-feed.h"

#include "daemon/names/naming.h"
#include "lib/runtime/universal.h"
#include "os/now.h"

/* A sample that the filter has counted is in its ring well within this time. */
#define COUNT_SLACK (50 * NT_MILLISECOND)

/* A blocked inspector has been replaced by then, and its successor has emptied the rings. */
#define CHECK_PATIENCE (15 * NT_SECOND)

#define STOP_PATIENCE (2 * NT_SECOND)

/* The table of stacks begins anew at this size. */
#define STACKS_SIZE_MAX NT_MIB

#define HELD_MAX 16384

static struct cpu_sampler *sampler_of(const struct cpu_feed *feed) {
    return &feed->feeds->processes->cpu;
}

static enum cpu_rate wanted_rate(const struct cpu_feed *feed) {
    enum cpu_rate rate = CPU_OFF;

    NT_LIST_FOR_EACH (struct stream, stream, &feed->feeds->scheduler->streams, link)
        if (stream_is_cpu(stream) && stream->state <= STREAM_RUNNING && rate != CPU_FAST)
            rate = conf_provider_is_fast_cpu(stream->asked.items) ? CPU_FAST : CPU_NORMAL;
    return rate;
}

int64_t cpu_feed_period(const struct cpu_feed *feed) {
    const conf_cpu *config = feed->feeds->processes->config->cpu;
    enum cpu_rate rate = wanted_rate(feed);

    if (rate == CPU_OFF)
        return 0;
    return rate == CPU_FAST || sampler_of(feed)->status.per_thread ? config->fast_period
                                                                   : config->period;
}

/* Numbers the request to start or stop a stream. Zero is left for the counts that come unasked. */
static uint64_t request_of(const struct stream *stream, bool stop) {
    return 2 * stream->serial + stop;
}

static void ask_for_rate(const struct cpu_feed *feed, uint64_t request) {
    uint8_t rate = (uint8_t)wanted_rate(feed);

    wire_send(&feed->feeds->processes->link->wire,
              &(struct message){MESSAGE_SET_CPU_RATE, feed->number, request, BODY_OF(rate)}, -1);
}

static void forget_stacks(struct cpu_feed *feed) {
    for (nt_stack **stack = NULL; (stack = nt_dict_next(&feed->stacks, stack));)
        nt_stack_unref(*stack);
    nt_dict_deinit(&feed->stacks);
}

/* Returns a stack that lasts until the next call, or NULL. */
static nt_stack *share_stack(struct cpu_feed *feed, nt_span frames) {
    if (!frames.size)
        return NULL;
    if (feed->stacks.bytes > STACKS_SIZE_MAX / 2)
        forget_stacks(feed);

    nt_stack **stack = nt_dict_insert(&feed->stacks, frames, sizeof(nt_stack *));
    if (stack && !*stack && (*stack = nt_stack_new(frames.size / sizeof(uint64_t))))
        memcpy((*stack)->frames, frames.data, frames.size);
    return stack ? *stack : NULL;
}

static void report_loss(struct cpu_feed *feed, uint64_t count, nt_interval within) {
    struct recorder *recorder = feed->feeds->processes->recorder;

    feed->feeds->totals->lost_samples += count;
    sampler_of(feed)->lost += count;
    recorder_emit_at(recorder, feed->feeds->process, NT_MAX(within.until, recorder->watermark),
                     &(nt_recorder_event){.kind = NT_RECORDER_SAMPLES_LOST,
                                          .count = (int64_t)count,
                                          .since = nt_clock_to_utc(recorder->clock, within.from),
                                          .until = nt_clock_to_utc(recorder->clock, within.until)});
}

/* A container's thread that ended before it could be looked up gets a substitute for its id. */
static void push(struct cpu_feed *feed, const struct held_sample *sample) {
    nt_process *process = feed->feeds->process;
    const nt_map_entry *local = nt_map_find(&feed->local_tids, sample->tid);
    uint64_t substitute = sample->tid + (process->local_pid ? NT_ID_LIMIT : 0);
    nt_thread *thread = nt_process_thread(process, local ? local->number : substitute);
    NT_CLEANUP(nt_buf_deinit) nt_buf payload = {0};

    nt_cpu_sample_write(&payload, sample->milliseconds);

    const nt_record record = {.time = sample->time,
                              .metadata = sampler_of(feed)->metadata,
                              .thread = thread,
                              .capture = thread,
                              .stack = sample->stack,
                              .payload = payload.data,
                              .size = (uint32_t)payload.size};
    if (thread && !payload.failed && nt_source_push(&feed->source, &record) == 0) {
        thread->tid = sample->tid;
        feeds_ask_for_name(feed->feeds, thread);
        feed->feeds->totals->samples++;
        sampler_of(feed)->samples++;
    } else {
        report_loss(feed, 1, (nt_interval){sample->time, sample->time});
    }
    nt_thread_unref(thread);
}

/* Pushes those whose thread is known now, and those that are older than `asked`. */
static void release_held(struct cpu_feed *feed, int64_t asked) {
    size_t kept = 0;

    for (size_t i = 0; i < feed->held.count; i++) {
        const struct held_sample *sample = &feed->held.items[i];

        if (sample->time >= asked && !nt_map_find(&feed->local_tids, sample->tid)) {
            feed->held.items[kept++] = *sample;
            continue;
        }
        push(feed, sample);
        nt_stack_unref(sample->stack);
    }
    feed->held.count = kept;
    feed->feeds->threads_unknown |= kept > 0;
}

void cpu_feed_take_threads(struct cpu_feed *feed, nt_span ids, int64_t asked) {
    nt_cursor cursor = nt_cursor_over(ids.data, ids.size);

    /* Threads that have ended may have samples on their way, so they stay until there are many. */
    if (feed->local_tids.count > 2 * (ids.size / sizeof(struct thread_ids)) + PROTOCOL_THREADS_MAX)
        nt_map_deinit(&feed->local_tids);
    while (feed->joined && nt_cursor_left(&cursor)) {
        struct thread_ids pair;

        nt_cursor_copy(&cursor, &pair, sizeof(pair));

        nt_map_entry *entry = pair.local ? nt_map_insert(&feed->local_tids, pair.host) : NULL;
        if (entry)
            entry->number = pair.local;
    }
    release_held(feed, asked);
}

static void on_sample(struct cpu_client *client, const struct sample_head *head, nt_span frames) {
    struct cpu_feed *feed = NT_CONTAINER_OF(client, struct cpu_feed, client);
    struct feeds *feeds = feed->feeds;
    const conf_cpu *config = feeds->processes->config->cpu;
    int64_t period = head->milliseconds * NT_MILLISECOND;

    if (head->time <= feed->settled || head->time > now())
        return;
    feeds->has_news = true;
    /* Timers for threads have no filter that counts, so the ring's own count of losses is used. */
    if (head->lost && sampler_of(feed)->status.per_thread)
        report_loss(feed, head->lost, (nt_interval){sampler_of(feed)->drained, head->time});
    if ((period != config->period && period != config->fast_period) || !head->tid ||
        head->tid >= NT_ID_LIMIT)
        return;
    feed->accounted++;
    feed->after_check += feed->check.time && head->time > feed->check.time + COUNT_SLACK;
    if (period == config->period && wanted_rate(feed) == CPU_NORMAL)
        cost_count_sample(feeds->cost, head->time);

    struct held_sample sample = {head->time, share_stack(feed, frames), head->tid,
                                 head->milliseconds};
    if (sample.stack)
        naming_see_sample(feeds->naming, sample.stack);
    if (!feeds->process->local_pid || feed->exited || nt_map_find(&feed->local_tids, head->tid) ||
        feed->held.count == HELD_MAX || !NT_ARRAY_PUSH(&feed->held, sample)) {
        push(feed, &sample);
        return;
    }
    nt_stack_ref(sample.stack);
    feeds->threads_unknown = true;
}

void cpu_feed_deinit(struct cpu_feed *feed) {
    if (feed->joined)
        cpu_sampler_leave(sampler_of(feed), feed->feeds->facts->numbers.pid, &feed->client);
    for (size_t i = 0; i < feed->held.count; i++)
        nt_stack_unref(feed->held.items[i].stack);
    free(feed->held.items);
    nt_map_deinit(&feed->local_tids);
    forget_stacks(feed);
    *feed = (struct cpu_feed){.feeds = feed->feeds, .number = feed->number, .exited = feed->exited};
}

int cpu_feed_start(struct cpu_feed *feed, struct stream *stream, nt_error *error) {
    struct unsupported lack = cpu_sampler_lack(sampler_of(feed), feed->feeds->facts);

    if (cpu_lack_is_total(lack))
        return nt_fail(error, -EOPNOTSUPP, "%s. %s", lack.reason, lack.advice);
    if (!feed->joined) {
        if (cpu_sampler_join(sampler_of(feed), feed->feeds->facts->numbers.pid, &feed->client) < 0)
            return nt_fail_memory(error);
        feed->client.on_sample = on_sample;
        feed->joined = true;
        feed->source = nt_merger_source(&feed->feeds->processes->recorder->merger);
        feed->settled = stream->requested;
    }
    ask_for_rate(feed, request_of(stream, false));
    return 0;
}

void cpu_feed_stop(struct cpu_feed *feed, struct stream *stream) {
    if (!feed->exited)
        ask_for_rate(feed, request_of(stream, true));
}

/* The connector has stopped sampling the process, and will answer no request about it. */
void cpu_feed_exited(struct cpu_feed *feed, int64_t time) {
    feed->exited = true;
    NT_LIST_FOR_EACH (struct stream, stream, &feed->feeds->scheduler->streams, link)
        stream->last_sample = time;
    if (feed->joined)
        cpu_sampler_hurry(sampler_of(feed), time);
}

void cpu_feed_take_count(struct cpu_feed *feed, const struct message *message, int64_t time) {
    struct scheduler *scheduler = feed->feeds->scheduler;
    struct cpu_count count;
    nt_error error;

    if (!feed->joined || !message_body(message, &count, sizeof(count)))
        return;
    feed->taken.taken += count.taken;
    feed->taken.time = NT_MIN(nt_time_clamp(count.time), time);
    NT_LIST_FOR_EACH (struct stream, stream, &scheduler->streams, link) {
        if (!stream_is_cpu(stream) || stream->state == STREAM_ENDED)
            continue;
        if (message->request == request_of(stream, true)) {
            stream->last_sample = feed->taken.time;
            cpu_sampler_hurry(sampler_of(feed), time);
        } else if (message->request == request_of(stream, false) && !count.error) {
            /* No sample may come before the SessionOn. */
            scheduler_started(scheduler, stream, stream->requested);
        } else if (message->request == request_of(stream, false)) {
            nt_fail_errno(&error, -(uint16_t)count.error, "it cannot be sampled");
            scheduler_ended(scheduler, stream, (struct stream_end){.failure = error.message}, time);
        }
    }
}

static void settle(struct cpu_feed *feed) {
    uint64_t arrived = feed->accounted - feed->after_check;

    if (feed->check.taken > arrived) {
        report_loss(feed, feed->check.taken - arrived,
                    (nt_interval){feed->settled, feed->check.time});
        feed->accounted += feed->check.taken - arrived;
    }
    feed->settled = NT_MAX(feed->settled, feed->check.time);
    feed->check.time = 0;
    feed->after_check = 0;
}

static bool has_delivered(const struct cpu_feed *feed, const struct stream *stream, int64_t time) {
    const struct cpu_sampler *sampler = sampler_of(feed);

    if (time - stream->stopped.from > STOP_PATIENCE)
        return true;
    return stream->last_sample && (feed->exited || !feed->held.count) &&
           (sampler->drained >= stream->last_sample || !sampler->namer->running);
}

bool cpu_feed_is_idle(const struct cpu_feed *feed) {
    return !feed->check.time && !feed->held.count;
}

void cpu_feed_tick(struct cpu_feed *feed, int64_t time) {
    struct scheduler *scheduler = feed->feeds->scheduler;
    bool remains = false;

    if (!feed->joined)
        return;
    if (feed->check.time && (sampler_of(feed)->drained > feed->check.time + COUNT_SLACK ||
                             time - feed->check.time > CHECK_PATIENCE))
        settle(feed);
    if (!feed->check.time && feed->taken.time > feed->settled)
        feed->check = feed->taken;

    NT_LIST_FOR_EACH (struct stream, stream, &scheduler->streams, link) {
        if (!stream_is_cpu(stream))
            continue;
        if (stream->state == STREAM_STOPPING && has_delivered(feed, stream, time))
            scheduler_ended(scheduler, stream, (struct stream_end){0}, time);
        remains |= stream->state != STREAM_ENDED;
    }
    if (remains)
        return;
    release_held(feed, INT64_MAX);
    feed->check = feed->taken;
    feed->after_check = 0;
    settle(feed);
    cpu_feed_deinit(feed);
}
