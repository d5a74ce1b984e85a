#include "daemon/process/crashes.h"

#include "daemon/process/stderr-place.h"
#include "lib/crash/last-words.h"
#include "lib/store/file.h"
#include "os/now.h"

/* A late log is read this often, until a text is the same twice, or for this long at most. */
#define READ_INTERVAL (300 * NT_MILLISECOND)
#define ARRIVAL_MAX (3 * NT_SECOND)

/* A read that is under way may go on until this long after the death. */
#define SEARCH_MAX (10 * NT_SECOND)

#define LONG_SEARCHES_MAX 2

/* This job looks through one tail. The search frees it, unless that has been freed first. */
struct reading {
    struct worker_job job;
    struct crash_search *search;
    int fd;
    struct stderr_tail tail;
    nt_log_format format;
    bool with_stdout, keep_messages;
    uint64_t claimed[CRASH_CLAIMS];
    size_t claimed_count;

    int status;
    bool is_empty, is_ambiguous, began_before;
    uint64_t offset; /* The words begin there in the file. */
    nt_last_words words;
};

struct crash_search {
    struct crashes *crashes;
    struct crashed_process process;
    int64_t began;
    int64_t next_read; /* It is zero while a read is under way. */
    bool wants_long, is_long, is_over;
    struct reading *running;
    struct reading *last; /* This is the latest to have found words, or else the latest. */
    nt_buf problem, advice;
};

static void reading_free(struct reading *reading) {
    if (!reading)
        return;
    nt_file_close(&reading->fd);
    nt_last_words_deinit(&reading->words);
    free(reading);
}

static bool has_words(const struct reading *reading) {
    return reading && reading->status == 0 && nt_crash_has_text(reading->words.kind);
}

static bool is_among(const uint64_t *offsets, size_t count, uint64_t offset) {
    for (size_t i = 0; i < count; i++)
        if (offsets[i] == offset)
            return true;
    return false;
}

static void look_through(struct worker_job *job) {
    struct reading *reading = NT_CONTAINER_OF(job, struct reading, job);
    NT_CLEANUP(nt_buf_deinit) nt_buf bytes = {0};
    NT_CLEANUP(nt_log_deinit) nt_log log = {0};
    size_t chosen = 0, count = 0;

    reading->status = nt_file_read_all(reading->fd, STDERR_LONG_TAIL, &bytes);
    nt_file_close(&reading->fd);
    if (reading->status >= 0)
        reading->status =
            nt_log_decode(&log, nt_buf_span(&bytes), reading->format, reading->with_stdout);
    if (reading->status < 0)
        return;

    /* The process's own words are the last, unless it was writing over older text. */
    for (size_t i = 0; i < log.lines.count && !(count && reading->tail.overwrites); i++) {
        uint64_t offset = reading->tail.offset + log.lines.items[i].offset;

        if (!nt_last_words_begin_at(&log, i) ||
            is_among(reading->claimed, reading->claimed_count, offset))
            continue;
        reading->offset = offset;
        chosen = i;
        count++;
    }
    reading->is_empty = !log.lines.count;
    reading->is_ambiguous = count > 1 && reading->tail.shared;
    reading->began_before = !count && nt_last_words_began_before(&log);
    if (count && !reading->is_ambiguous)
        reading->status = nt_last_words_read(&reading->words, &log, chosen, reading->keep_messages);
}

/* Lists where the crashes of the processes that ran beside this one begin in a file. */
static size_t list_claims(const struct crash_search *search, struct log_file_id file,
                          uint64_t offsets[static CRASH_CLAIMS]) {
    size_t count = 0;

    for (size_t i = 0; i < CRASH_CLAIMS; i++) {
        const struct crash_claim *claim = &search->crashes->claims[i];

        if (file.inode && claim->file.inode == file.inode && claim->file.device == file.device &&
            claim->ended > search->process.found)
            offsets[count++] = claim->offset;
    }
    return count;
}

static void finish(struct crash_search *search) {
    struct crashes *crashes = search->crashes;

    if (!search->is_over && has_words(search->last))
        crashes->claims[crashes->claims_made++ % CRASH_CLAIMS] =
            (struct crash_claim){search->last->tail.file, search->last->offset, search->began};
    search->is_over = true;
}

/*
 * The text has stopped growing if it has as many frames as before. It needs at least one, since
 * only a runtime that is out of memory writes none.
 */
static bool is_settled(const struct reading *last, const struct reading *now) {
    return has_words(last) && has_words(now) && last->words.kind == now->words.kind &&
           last->words.frames == now->words.frames &&
           (now->words.frames || now->words.kind == NT_CRASH_OUT_OF_MEMORY);
}

/* Takes over a reading that is done, and decides what comes next. */
static void conclude(struct crash_search *search, struct reading *reading) {
    bool is_late = stderr_place_traits(search->process.place)->is_late;
    bool settled = is_settled(search->last, reading);
    bool failed = reading->status < 0;
    uint64_t claimed[CRASH_CLAIMS];
    int64_t time = now();

    /* Another search may have claimed these words meanwhile. */
    if (has_words(reading) &&
        is_among(claimed, list_claims(search, reading->tail.file, claimed), reading->offset)) {
        reading_free(reading);
        reading_free(search->last);
        search->last = NULL;
        search->next_read = time;
        return;
    }

    /* A deep stack that the runtime has not folded takes megabytes. */
    bool needs_more = !failed && !has_words(reading) && !reading->is_ambiguous &&
                      reading->tail.cut && !search->is_long && (reading->began_before || !is_late);
    if (has_words(reading) || !has_words(search->last)) {
        reading_free(search->last);
        search->last = reading;
    } else {
        reading_free(reading);
    }
    search->wants_long |= needs_more;
    if (!needs_more && (failed || settled || !is_late || time - search->began > ARRIVAL_MAX))
        finish(search);
    else
        search->next_read = time + (needs_more ? 0 : READ_INTERVAL);
}

static void on_looked_through(struct worker_job *job) {
    struct reading *reading = NT_CONTAINER_OF(job, struct reading, job);
    struct crash_search *search = reading->search;

    if (search)
        search->running = NULL;
    if (search && !search->is_over)
        conclude(search, reading);
    else
        reading_free(reading);
}

void crash_search_take(struct crash_search *search, uv_loop_t *loop, const struct message *message,
                       int fd) {
    struct worker *worker = &search->crashes->worker;
    bool is_awaited = !search->is_over && !search->next_read && !search->running;
    struct reading *reading = is_awaited ? malloc(sizeof(*reading)) : NULL;

    if (!reading) {
        nt_file_close(&fd);
        return;
    }
    *reading = (struct reading){
        .job = {.run = look_through, .done = on_looked_through},
        .search = search,
        .fd = fd,
        .format = stderr_place_traits(search->process.place)->format,
        .with_stdout = search->process.place->with_stdout,
        .keep_messages = search->process.keep_messages,
    };
    if (!message_body(message, &reading->tail, sizeof(reading->tail)))
        reading->status = -EBADMSG;
    else if (reading->tail.error < 0 || fd < 0)
        reading->status =
            reading->tail.error < 0 ? NT_MAX(reading->tail.error, -INT16_MAX) : -EMFILE;
    else if (!worker_is_open(worker))
        reading->status = worker_open(worker, loop, 1);
    if (reading->status < 0) {
        conclude(search, reading);
        return;
    }
    reading->claimed_count = list_claims(search, reading->tail.file, reading->claimed);
    search->running = reading;
    worker_submit(worker, &reading->job);
}

bool crash_search_tick(struct crash_search *search, int64_t time) {
    struct crashes *crashes = search->crashes;

    if (time - search->began > SEARCH_MAX)
        finish(search);
    if (search->is_over || !search->next_read || time < search->next_read)
        return !search->is_over;
    if (search->wants_long && !search->is_long) {
        if (crashes->long_searches == LONG_SEARCHES_MAX)
            return true;
        crashes->long_searches++;
        search->is_long = true;
    }
    search->next_read = 0;
    wire_send(&crashes->link->wire,
              &(struct message){MESSAGE_READ_STDERR, search->process.number, search->is_long, {0}},
              -1);
    return true;
}

struct crash_search *crash_search_new(struct crashes *crashes, struct crashed_process process,
                                      int64_t time) {
    struct crash_search *search = malloc(sizeof(*search));

    if (!search)
        return NULL;
    *search = (struct crash_search){crashes, process, .began = time, .next_read = time};

    /* The connector's first look may still be under way. */
    search->is_over =
        process.place->kind != STDERR_UNSEEN && stderr_place_traits(process.place)->problem;
    crash_search_tick(search, time);
    return search;
}

void crash_search_free(struct crash_search *search) {
    if (!search)
        return;
    if (search->running)
        search->running->search = NULL;
    search->crashes->long_searches -= search->is_long;
    reading_free(search->last);
    nt_buf_deinit(&search->problem);
    nt_buf_deinit(&search->advice);
    free(search);
}

/* Says why there are no words. Returns false if that is because the runtime wrote none. */
static bool explain(nt_buf *out, const struct stderr_place *place, const struct reading *last) {
    const char *problem = stderr_place_traits(place)->problem;
    bool is_journal = place->kind == STDERR_JOURNAL || place->kind == STDERR_CONTAINER_JOURNAL;

    if (problem) {
        nt_buf_put_text(out, problem);
    } else if (!last) {
        nt_buf_put_text(out, "its log could not be read in time");
    } else if (last->status < 0) {
        nt_buf_printf(out, "its log could not be read: %s", strerror(-last->status));
    } else if (last->is_ambiguous) {
        nt_buf_put_text(out, "it shares its log, which holds more than one crash from that time");
    } else if (last->is_empty && is_journal) {
        nt_buf_put_text(out, "the journal, as far as the daemon may read it, has nothing recent "
                             "from its standard error");
        return false;
    } else {
        nt_buf_put_text(out, "the end of its log holds no last words of the runtime, which writes "
                             "none for a fault in native code");
        return false;
    }
    return true;
}

bool crash_search_result(struct crash_search *search, nt_crash *crash) {
    const struct crashed_process *process = &search->process;
    nt_crash_kind missing = process->is_certain ? NT_CRASH_UNKNOWN : NT_CRASH_UNCONFIRMED;
    bool found = has_words(search->last);

    *crash = found
                 ? nt_last_words_crash(&search->last->words)
                 : (nt_crash){nt_crash_kind_name(missing), "", "", "", "", "", "", "", "", "", ""};
    crash->source = stderr_place_traits(process->place)->word;
    if (found)
        return true;
    nt_buf_clear(&search->problem);
    nt_buf_clear(&search->advice);

    bool may_have_words = explain(&search->problem, process->place, search->last);
    stderr_place_advise(&search->advice, process->place, process->pid, process->labels);
    crash->problem = nt_buf_text(&search->problem);
    crash->advice = nt_buf_text(&search->advice);
    return process->is_certain || may_have_words;
}

void crashes_deinit(struct crashes *crashes) {
    if (worker_is_open(&crashes->worker))
        worker_close(&crashes->worker);
}
