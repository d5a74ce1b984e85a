#include "daemon/inspector/inspector.h"

#include "daemon/base/heap.h"
#include "daemon/inspector/identify.h"
#include "daemon/inspector/locate.h"
#include "lib/base/clock.h"
#include "lib/store/file.h"

/* Mapping a page again is cheap. Expanding an image again is not. */
#define TIDY_AFTER NT_SECOND
#define TIDY_AFTER_SAMPLES (4 * NT_SECOND)    /* They touch few pages, and the same ones again. */
#define TIDY_AFTER_EACH (50 * NT_MILLISECOND) /* Tidying visits every process. */
#define TIDY_AFTER_MAX (10 * NT_SECOND)
#define EXPANSION_LIFE (10 * NT_SECOND)

/* A sample waits this long for a map, and the merge waits for the sample. */
#define MAP_PATIENCE (500 * NT_MILLISECOND)

#define NAMES_SIZE_MAX (64 * NT_KIB)
#define SAMPLES_SIZE_MAX (32 * NT_KIB)
#define RECORD_OVERHEAD (1 + NT_VARUINT_MAX_SIZE)

/* An answer that cannot be made is left out, and the main process gives up on it in time. */
static void say(struct inspector *inspector, enum message_type type, nt_span body) {
    NT_CLEANUP(nt_buf_deinit) nt_buf bytes = {0};

    message_encode(&bytes, &(struct message){type, inspector->serving, 0, body});
    if (!bytes.failed)
        inspector->send(inspector->context, nt_buf_span(&bytes));
}

static void serve(struct inspector *inspector, uint64_t number) {
    if (inspector->serving == number)
        return;
    inspector->serving = number;
    say(inspector, MESSAGE_SERVING, (nt_span){0});
}

static void begin_turn_with_tidy(struct inspector *inspector, uint64_t number, int64_t time,
                                 int64_t tidy_after) {
    int64_t for_all = NT_MIN((int64_t)inspector->inspected.count * TIDY_AFTER_EACH, TIDY_AFTER_MAX);

    serve(inspector, number);
    inspector->files.turn++;
    inspector->files.expansions.time = time;
    inspector->tidy_at = NT_MIN(inspector->tidy_at, time + NT_MAX(tidy_after, for_all));
}

static void begin_turn(struct inspector *inspector, uint64_t number, int64_t time) {
    begin_turn_with_tidy(inspector, number, time, TIDY_AFTER);
}

static void send_names(struct inspector *inspector) {
    if (inspector->names.size && !inspector->names.failed)
        say(inspector, MESSAGE_NAMES, nt_buf_span(&inspector->names));
    nt_buf_clear(&inspector->names);
}

static void put_record(struct answer *answer, enum record_kind kind, nt_span payload) {
    struct inspector *inspector = NT_CONTAINER_OF(answer, struct inspector, answer);

    if (inspector->names.size + RECORD_OVERHEAD + payload.size > NAMES_SIZE_MAX)
        send_names(inspector);
    if (RECORD_OVERHEAD + payload.size <= NAMES_SIZE_MAX)
        record_encode(&inspector->names, kind, payload);
}

static void end_answer(struct inspector *inspector, enum message_type type, nt_span body) {
    send_names(inspector);
    nt_map_deinit(&inspector->answer.modules);
    say(inspector, type, body);
}

void inspector_init(struct inspector *inspector, inspector_send_fn *send, void *context) {
    *inspector = (struct inspector){
        .send = send, .context = context, .answer.put = put_record, .tidy_at = INT64_MAX};
    files_init(&inspector->files);
    unwinding_init(&inspector->unwinding);
    backlog_init(&inspector->backlog);
    nt_list_init(&inspector->scans);
}

void inspector_deinit(struct inspector *inspector) {
    for (nt_map_entry *entry = NULL; (entry = nt_map_next(&inspector->inspected, entry));)
        inspected_free(entry->pointer);
    nt_map_deinit(&inspector->inspected);
    nt_map_deinit(&inspector->by_pid);
    nt_buf_deinit(&inspector->names);
    backlog_deinit(&inspector->backlog);
    unwinding_deinit(&inspector->unwinding);
    for (size_t i = 0; i < inspector->rings.count; i++)
        ring_close(&inspector->rings.items[i]);
    free(inspector->rings.items);
    nt_buf_deinit(&inspector->samples);
    files_deinit(&inspector->files);
}

/* The samples of a ring that cannot be had are counted as lost. */
static void add_ring(struct inspector *inspector, const struct message *message, int fd) {
    uint64_t size;

    if (message_body(message, &size, sizeof(size)) &&
        NT_ARRAY_RESERVE(&inspector->rings, inspector->rings.count + 1) &&
        ring_open(&inspector->rings.items[inspector->rings.count], fd, size) == 0)
        inspector->rings.count++;
    else
        nt_file_close(&fd);
}

static void send_samples(struct inspector *inspector) {
    if (inspector->samples.size && !inspector->samples.failed)
        say(inspector, MESSAGE_SAMPLES, nt_buf_span(&inspector->samples));
    nt_buf_clear(&inspector->samples);
}

static void put_sample(struct inspector *inspector, const struct ring_record *record,
                       const nt_sample_frames *frames) {
    const struct sample_head head = {
        .time = record->sample.time,
        .pid = record->pid,
        .tid = record->tid,
        .milliseconds = (uint32_t)(record->period / NT_MILLISECOND),
        .lost = (uint32_t)NT_MIN(record->lost, UINT32_MAX),
    };

    sample_encode(&inspector->samples, &head,
                  (nt_span){(const uint8_t *)frames->addresses, frames->count * sizeof(uint64_t)});
    if (inspector->samples.size > SAMPLES_SIZE_MAX)
        send_samples(inspector);
}

/* Returns false if the frames would be better after a newer map. */
static bool unwind(struct inspector *inspector, struct inspected *inspected,
                   const struct ring_record *record, int64_t time, nt_sample_frames *frames) {
    if (inspected && inspected->number != inspector->serving)
        begin_turn_with_tidy(inspector, inspected->number, time, TIDY_AFTER_SAMPLES);
    return unwinding_run(&inspector->unwinding, inspected, &record->sample, record->taken_after,
                         time, frames) &&
           (!inspected || inspected->has_whole_map);
}

/* A map that is not whole is about to be followed by another anyway. */
static void want_map(struct inspector *inspector, struct inspected *inspected, int64_t time) {
    if (!inspected->has_whole_map || inspected->map_wanted == time)
        return;
    inspected->map_wanted = time;
    say(inspector, MESSAGE_WANT_MAP, (nt_span){0});
}

static void take_sample(struct inspector *inspector, const struct ring_record *record,
                        int64_t time) {
    struct inspected *inspected = nt_map_get(&inspector->by_pid, record->pid);
    nt_sample_frames frames = {0};

    if (record->period && !unwind(inspector, inspected, record, time, &frames) &&
        backlog_add(&inspector->backlog, inspected, record, time))
        want_map(inspector, inspected, time);
    else
        put_sample(inspector, record, &frames);
}

/*
 * Tries the waiting samples of one process again, or of all for NULL. Those that were read before
 * `overdue` go as they are. A drain ends once none of its samples waits.
 */
static void review_backlog(struct inspector *inspector, const struct inspected *only,
                           int64_t overdue, int64_t time) {
    NT_LIST_FOR_EACH (struct waiting_sample, sample, &inspector->backlog.samples, link) {
        struct inspected *inspected = sample->inspected;
        nt_sample_frames frames;

        if (only ? inspected != only : sample->read_at >= overdue)
            continue;

        bool is_good = unwind(inspector, inspected, &sample->record, time, &frames);
        if (is_good || sample->read_at < overdue) {
            put_sample(inspector, &sample->record, &frames);
            backlog_remove(&inspector->backlog, sample, is_good, time);
        } else {
            want_map(inspector, inspected, time);
        }
    }
    send_samples(inspector);
    if (inspector->drain_asked && backlog_oldest(&inspector->backlog) > inspector->drain_asked) {
        say(inspector, MESSAGE_DRAINED, (nt_span){0});
        inspector->drain_asked = 0;
    }
}

void inspector_drain(struct inspector *inspector, int64_t time) {
    static uint8_t room[RING_RECORD_MAX];

    for (size_t i = 0; i < inspector->rings.count; i++) {
        struct ring *ring = &inspector->rings.items[i];
        struct ring_record record;

        for (uint64_t end = ring_end(ring); ring_take(ring, end, room, &record);) {
            record.taken_after = inspector->drained;
            take_sample(inspector, &record, time);
        }
    }
    inspector->drained = time;
    send_samples(inspector);
}

void inspector_take_supply(struct inspector *inspector, const struct message *message, int fd,
                           int64_t time) {
    struct inspected *inspected = nt_map_get(&inspector->inspected, message->process_number);
    NT_CLEANUP(nt_buf_deinit) nt_buf body = {0};
    struct supplied_file file;
    struct supplied_debug debug;
    struct file_id id;
    uint64_t uid;

    if (message->type == MESSAGE_SUPPLY_KERNEL) {
        kallsyms_open(&inspector->unwinding.kallsyms, fd);
        return;
    }
    if (message->type == MESSAGE_SUPPLY_RING) {
        add_ring(inspector, message, fd);
        return;
    }
    /* Even closing a file can hang, so this comes first also for a naming that has ended. */
    begin_turn(inspector, message->process_number, time);
    if (inspected && message->type == MESSAGE_SUPPLY_BEGIN &&
        message_body(message, &uid, sizeof(uid))) {
        inspected_begin_map(inspected, uid, fd, time);
        return;
    }
    if (inspected && message->type == MESSAGE_SUPPLY_FILE &&
        supplied_file_decode(message->body, &file)) {
        inspected_add_file(inspected, &file, fd);
    } else if (inspected && message->type == MESSAGE_SUPPLY_PDB &&
               message_body(message, &id, sizeof(id))) {
        inspected_add_pdb(inspected, &id, fd);
    } else if (inspected && message->type == MESSAGE_SUPPLY_DEBUG &&
               message_body(message, &debug, sizeof(debug))) {
        libraries_add_debug(&inspected->libraries, &debug, fd);
    } else if (inspected && message->type == MESSAGE_SUPPLY_END) {
        inspected_end_map(inspected, &body);
        if (!body.failed)
            say(inspector, MESSAGE_MAPPED, nt_buf_span(&body));
        if (inspected->has_whole_map)
            review_backlog(inspector, inspected, inspected->map_time, time);
    }
    nt_file_close(&fd);
}

static void open_inspected(struct inspector *inspector, const struct message *message) {
    struct inspected *inspected =
        inspected_new(&inspector->files, message->process_number, message->body);
    nt_map_entry *entry =
        inspected ? nt_map_insert(&inspector->inspected, message->process_number) : NULL;

    if (entry) {
        entry->pointer = inspected;
        inspected->pid = message->request;
        if ((entry = nt_map_insert(&inspector->by_pid, inspected->pid)))
            entry->pointer = inspected;
        say(inspector, MESSAGE_OPENED, (nt_span){0});
    } else if (inspected) {
        inspected_free(inspected);
    }
}

void inspector_take_request(struct inspector *inspector, const struct message *message, int fd,
                            int64_t time) {
    struct inspected *inspected = nt_map_get(&inspector->inspected, message->process_number);
    nt_cursor body = nt_cursor_over(message->body.data, message->body.size);

    nt_file_close(&fd);
    if (message->type == MESSAGE_PING) {
        say(inspector, MESSAGE_PING, (nt_span){0});
    } else if (message->type == MESSAGE_DRAIN) {
        inspector->draining = true;
        inspector->drain_asked = time;
        inspector_drain(inspector, time);
        review_backlog(inspector, NULL, time - MAP_PATIENCE, time);
    } else if (message->type == MESSAGE_OPEN && !inspected) {
        begin_turn(inspector, message->process_number, time);
        open_inspected(inspector, message);
    } else if (message->type == MESSAGE_CLOSE && inspected) {
        begin_turn(inspector, message->process_number, time);
        review_backlog(inspector, inspected, INT64_MAX, time);
        nt_map_remove(&inspector->inspected, message->process_number);
        if (nt_map_get(&inspector->by_pid, inspected->pid) == inspected)
            nt_map_remove(&inspector->by_pid, inspected->pid);
        inspected_free(inspected);
    } else if (message->type == MESSAGE_LOOK_UP && inspected) {
        begin_turn(inspector, message->process_number, time);
        inspected_look_up(inspected, body, &inspector->answer);
        unwinding_look_up(&inspector->unwinding, inspected, body, time, &inspector->answer);
        end_answer(inspector, MESSAGE_LOOKED_UP, (nt_span){0});
    } else if (message->type == MESSAGE_LOCATE && inspected) {
        begin_turn(inspector, message->process_number, time);
        locate_methods(inspected, body, &inspector->answer);
        end_answer(inspector, MESSAGE_LOCATED, (nt_span){0});
    } else if (message->type == MESSAGE_IDENTIFY && inspected) {
        NT_CLEANUP(nt_buf_deinit) nt_buf version = {0};

        begin_turn(inspector, message->process_number, time);
        identify_application(inspected, message->body, &version);
        say(inspector, MESSAGE_IDENTIFIED, version.failed ? (nt_span){0} : nt_buf_span(&version));
    } else if (message->type == MESSAGE_SCAN && inspected) {
        /* The merge waits for lookups, so they are answered at once, while scans take turns. */
        if (nt_cursor_u8(&body))
            inspected_stop_scan(inspected);
        nt_list_remove(&inspected->link);
        nt_list_append(&inspector->scans, &inspected->link);
    }
}

static void tidy(struct inspector *inspector, int64_t time) {
    struct expansions *expansions = &inspector->files.expansions;

    for (nt_map_entry *entry = NULL; (entry = nt_map_next(&inspector->inspected, entry));)
        inspected_tidy(entry->pointer, time);
    expansions_drop(expansions, time - EXPANSION_LIFE);
    files_tidy(&inspector->files);
    nt_buf_deinit(&inspector->names);
    heap_trim();
    inspector->tidy_at = nt_list_empty(&expansions->images) ? INT64_MAX : time + EXPANSION_LIFE;
}

int64_t inspector_work(struct inspector *inspector, int64_t time) {
    struct inspected *next = NT_LIST_FIRST(&inspector->scans, struct inspected, link);

    if (next) {
        nt_list_remove(&next->link);
        begin_turn(inspector, next->number, time);

        struct scanned scanned = inspected_scan(next, &inspector->answer);
        end_answer(inspector, MESSAGE_SCANNED, BODY_OF(scanned));
    }
    review_backlog(inspector, NULL, time - MAP_PATIENCE, time);
    if (time >= inspector->tidy_at) {
        serve(inspector, 0);
        tidy(inspector, time);
    }
    if (!nt_list_empty(&inspector->scans))
        return time;
    serve(inspector, 0);
    if (!inspector->backlog.count)
        return inspector->tidy_at;
    return NT_MIN(inspector->tidy_at, backlog_oldest(&inspector->backlog) + MAP_PATIENCE + 1);
}
