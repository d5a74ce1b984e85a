#include "daemon/inspector/backlog.h"

#include "lib/base/clock.h"

/* They take 2 MiB. */
#define SAMPLES_MAX 128

/* A map takes milliseconds, and some addresses are in none. So the pause doubles. */
#define PAUSE_FIRST (250 * NT_MILLISECOND)
#define PAUSE_MAX NT_MINUTE

void backlog_init(struct backlog *backlog) {
    backlog->count = 0;
    nt_list_init(&backlog->samples);
}

void backlog_deinit(struct backlog *backlog) {
    NT_LIST_FOR_EACH (struct waiting_sample, sample, &backlog->samples, link)
        free(sample);
    backlog_init(backlog);
}

static uint8_t *move_to(uint8_t *room, nt_span *span) {
    nt_copy(room, span->data, span->size);
    span->data = room;
    return room + span->size;
}

bool backlog_add(struct backlog *backlog, struct inspected *inspected,
                 const struct ring_record *record, int64_t time) {
    const nt_sample *from = &record->sample;

    if (backlog->count == SAMPLES_MAX || time < inspected->no_wait_until ||
        inspected_has_ended(inspected))
        return false;

    struct waiting_sample *sample =
        malloc(sizeof(*sample) + from->chain.size + from->registers.size + from->stack.size);
    if (!sample)
        return false;
    *sample = (struct waiting_sample){.inspected = inspected, .read_at = time, .record = *record};

    nt_sample *copy = &sample->record.sample;
    move_to(move_to(move_to(sample->bytes, &copy->chain), &copy->registers), &copy->stack);
    nt_list_append(&backlog->samples, &sample->link);
    backlog->count++;
    return true;
}

void backlog_remove(struct backlog *backlog, struct waiting_sample *sample, bool has_helped,
                    int64_t time) {
    struct inspected *inspected = sample->inspected;

    if (has_helped) {
        inspected->no_wait_span = 0;
    } else if (time >= inspected->no_wait_until) {
        inspected->no_wait_span =
            NT_MIN(NT_MAX(2 * inspected->no_wait_span, PAUSE_FIRST), PAUSE_MAX);
        inspected->no_wait_until = time + inspected->no_wait_span;
    }
    nt_list_remove(&sample->link);
    backlog->count--;
    free(sample);
}

int64_t backlog_oldest(const struct backlog *backlog) {
    const struct waiting_sample *first =
        NT_LIST_FIRST(&backlog->samples, struct waiting_sample, link);

    return first ? first->read_at : INT64_MAX;
}
