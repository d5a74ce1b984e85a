/*
 * pprof's profile.proto, in gzip. A message's fields may come in any order, so each string goes out
 * just ahead of its first use. Each frame is a function and a location with the same id.
 */
#define ZLIB_CONST
#include <inttypes.h>
#include <stdio.h>
#include <zlib.h>

#include "lib/base/text.h"
#include "lib/export/weights.h"

#define GZIP_WINDOW_BITS (MAX_WBITS + 16)
#define GZIP_MEMORY_LEVEL 8
#define GZIP_CHUNK (64 * NT_KIB)

#define WIRE_TYPE_BITS 3
#define WIRE_VARINT 0
#define WIRE_SIZED 2

#define THE_MAPPING 1

/* The numbers of the messages' fields. */
enum {
    PROFILE_SAMPLE_TYPE = 1,
    PROFILE_SAMPLE = 2,
    PROFILE_MAPPING = 3,
    PROFILE_LOCATION = 4,
    PROFILE_FUNCTION = 5,
    PROFILE_STRING = 6,
    PROFILE_TIME = 9,
    PROFILE_DURATION = 10,
    PROFILE_COMMENT = 13,
    PROFILE_DEFAULT_SAMPLE_TYPE = 14,
    VALUE_TYPE_NAME = 1,
    VALUE_TYPE_UNIT = 2,
    SAMPLE_LOCATIONS = 1,
    SAMPLE_VALUES = 2,
    SAMPLE_LABEL = 3,
    LABEL_KEY = 1,
    LABEL_TEXT = 2,
    MAPPING_ID = 1,
    MAPPING_HAS_FUNCTIONS = 7,
    LOCATION_ID = 1,
    LOCATION_MAPPING = 2,
    LOCATION_LINE = 4,
    LINE_FUNCTION = 1,
    FUNCTION_ID = 1,
    FUNCTION_NAME = 2,
    FUNCTION_FILE = 4,
};

/* The sample types that count a weight's happenings, where that says something of its own. */
static const char *const count_names[NT_WEIGHTS] = {
    [NT_WEIGHT_THREAD_TIME] = "samples",
    [NT_WEIGHT_CONTENTION] = "lock-waits",
};

struct pprof {
    nt_weighing weighing;
    nt_buf profile, message, inner; /* a message at each depth */
    nt_dict strings;                /* their indexes, plus one */
    z_stream gzip;
};

static void put_number(nt_buf *out, unsigned field, uint64_t value) {
    nt_buf_put_varuint(out, field << WIRE_TYPE_BITS | WIRE_VARINT);
    nt_buf_put_varuint(out, value);
}

/* Clears `contents`. */
static void put_sized(nt_buf *out, unsigned field, nt_buf *contents) {
    nt_buf_put_varuint(out, field << WIRE_TYPE_BITS | WIRE_SIZED);
    nt_buf_put_string(out, nt_buf_span(contents));
    out->failed |= contents->failed;
    nt_buf_clear(contents);
}

/* pprof prints strings to a terminal as they are. */
static uint64_t intern(struct pprof *pprof, const char *text) {
    uint64_t *index = nt_dict_insert(&pprof->strings, nt_span_of(text), sizeof(*index));

    if (!index) {
        pprof->profile.failed = true;
        return 0;
    }
    if (!*index) {
        *index = pprof->strings.count;
        nt_text_printable(&pprof->weighing.export.text, nt_span_of(text));
        put_sized(&pprof->profile, PROFILE_STRING, &pprof->weighing.export.text);
    }
    return *index - 1;
}

static int compress_profile(struct pprof *pprof, int flush, nt_error *error) {
    nt_export *export = &pprof->weighing.export;
    z_stream *gzip = &pprof->gzip;

    if (pprof->profile.failed || (flush != Z_FINISH && pprof->profile.size < GZIP_CHUNK))
        return nt_buf_status(&pprof->profile);
    gzip->next_in = pprof->profile.data;
    gzip->avail_in = (uInt)pprof->profile.size;
    do {
        gzip->next_out = nt_buf_reserve(&export->out, GZIP_CHUNK);
        gzip->avail_out = GZIP_CHUNK;
        if (!gzip->next_out)
            return -ENOMEM;
        deflate(gzip, flush);
        export->out.size += GZIP_CHUNK - gzip->avail_out;
    } while (gzip->avail_out == 0);
    nt_buf_clear(&pprof->profile);
    return nt_export_relieve(export, error);
}

static void put_sample_type(struct pprof *pprof, const char *name, const char *unit) {
    put_number(&pprof->message, VALUE_TYPE_NAME, intern(pprof, name));
    put_number(&pprof->message, VALUE_TYPE_UNIT, intern(pprof, unit));
    put_sized(&pprof->profile, PROFILE_SAMPLE_TYPE, &pprof->message);
}

static void put_heading(struct pprof *pprof) {
    const nt_export *export = &pprof->weighing.export;
    const char *first = NULL;
    char comment[64];

    intern(pprof, ""); /* must have index 0 */
    for (nt_weight weight = NT_WEIGHT_THREAD_TIME; weight < NT_WEIGHTS; weight++) {
        if (!pprof->weighing.profiles[weight].count)
            continue;
        first = first ? first : nt_weight_name(weight);
        put_sample_type(pprof, nt_weight_name(weight), nt_weight_unit(weight));
        if (count_names[weight])
            put_sample_type(pprof, count_names[weight], "count");
    }
    put_number(&pprof->profile, PROFILE_DEFAULT_SAMPLE_TYPE, intern(pprof, first ? first : ""));
    put_number(&pprof->profile, PROFILE_TIME, (uint64_t)(export->origin.utc));
    put_number(&pprof->profile, PROFILE_DURATION, nt_export_elapsed(export, export->end));
    snprintf(comment, sizeof(comment), "At least %" PRIu64 " events were lost",
             export->counts.lost);
    if (export->counts.lost)
        put_number(&pprof->profile, PROFILE_COMMENT, intern(pprof, comment));

    /* This keeps pprof from looking for a program to take names from. */
    put_number(&pprof->message, MAPPING_ID, THE_MAPPING);
    put_number(&pprof->message, MAPPING_HAS_FUNCTIONS, true);
    put_sized(&pprof->profile, PROFILE_MAPPING, &pprof->message);
}

/* With a system name equal to the name, pprof would take it for C++ and cut out `<Main>`. */
static void put_frame(struct pprof *pprof, uint64_t id, const char *name, const char *module) {
    put_number(&pprof->message, FUNCTION_ID, id);
    put_number(&pprof->message, FUNCTION_NAME, intern(pprof, name));
    put_number(&pprof->message, FUNCTION_FILE, intern(pprof, module));
    put_sized(&pprof->profile, PROFILE_FUNCTION, &pprof->message);

    put_number(&pprof->message, LOCATION_ID, id);
    put_number(&pprof->message, LOCATION_MAPPING, THE_MAPPING);
    put_number(&pprof->inner, LINE_FUNCTION, id);
    put_sized(&pprof->message, LOCATION_LINE, &pprof->inner);
    put_sized(&pprof->profile, PROFILE_LOCATION, &pprof->message);
}

static void put_label(struct pprof *pprof, const char *key, const char *text) {
    put_number(&pprof->inner, LABEL_KEY, intern(pprof, key));
    put_number(&pprof->inner, LABEL_TEXT, intern(pprof, text));
    put_sized(&pprof->message, SAMPLE_LABEL, &pprof->inner);
}

static void put_values(struct pprof *pprof, nt_weight own, const nt_profile_entry *entry) {
    for (nt_weight weight = NT_WEIGHT_THREAD_TIME; weight < NT_WEIGHTS; weight++) {
        if (!pprof->weighing.profiles[weight].count)
            continue;
        nt_buf_put_varuint(&pprof->inner, weight == own ? entry->weight : 0);
        if (count_names[weight])
            nt_buf_put_varuint(&pprof->inner, weight == own ? entry->count : 0);
    }
    put_sized(&pprof->message, SAMPLE_VALUES, &pprof->inner);
}

static void put_sample(struct pprof *pprof, nt_weight weight, const nt_profile_entry *entry) {
    const nt_roster_process *process = nt_weighing_owner(&pprof->weighing, entry)->process;
    char pid[sizeof("18446744073709551615")];

    for (size_t depth = 0; depth < entry->stack->count; depth++)
        nt_buf_put_varuint(&pprof->inner, entry->stack->frames[depth] + 1);
    if (!entry->stack->count) /* pprof would leave it out of every view */
        nt_buf_put_varuint(&pprof->inner, pprof->weighing.export.stacks.frames.count + 1);
    put_sized(&pprof->message, SAMPLE_LOCATIONS, &pprof->inner);
    put_values(pprof, weight, entry);
    snprintf(pid, sizeof(pid), "%" PRIu64, process->pid);
    put_label(pprof, "process", process->name);
    put_label(pprof, "pid", pid);
    if (*entry->label)
        put_label(pprof, "type", entry->label);
    put_sized(&pprof->profile, PROFILE_SAMPLE, &pprof->message);
}

static int write_samples(struct pprof *pprof, nt_weight weight, nt_error *error) {
    const nt_profile *profile = &pprof->weighing.profiles[weight];
    int r = 0;

    for (const nt_profile_entry *entry = NULL;
         r == 0 && (entry = nt_profile_next(profile, entry));) {
        put_sample(pprof, weight, entry);
        r = compress_profile(pprof, Z_NO_FLUSH, error);
    }
    return r;
}

static int finish(nt_export *export, nt_error *error) {
    struct pprof *pprof = (struct pprof *)export;
    int r = nt_weighing_close(&pprof->weighing, error);

    if (r < 0)
        return r;
    if (deflateInit2(&pprof->gzip, Z_DEFAULT_COMPRESSION, Z_DEFLATED, GZIP_WINDOW_BITS,
                     GZIP_MEMORY_LEVEL, Z_DEFAULT_STRATEGY) != Z_OK)
        return -ENOMEM;
    put_heading(pprof);
    for (size_t i = 0; r == 0 && i < export->stacks.frames.count; i++) {
        const nt_frame *frame = export->stacks.frames.items[i];

        put_frame(pprof, i + 1, frame->name, frame->module);
        r = compress_profile(pprof, Z_NO_FLUSH, error);
    }
    put_frame(pprof, export->stacks.frames.count + 1, NT_FRAME_NO_STACK, "");
    for (nt_weight weight = NT_WEIGHT_THREAD_TIME; r == 0 && weight < NT_WEIGHTS; weight++)
        r = write_samples(pprof, weight, error);
    return r < 0 ? r : compress_profile(pprof, Z_FINISH, error);
}

static void deinit(nt_export *export) {
    struct pprof *pprof = (struct pprof *)export;

    deflateEnd(&pprof->gzip);
    nt_buf_deinit(&pprof->profile);
    nt_buf_deinit(&pprof->message);
    nt_buf_deinit(&pprof->inner);
    nt_dict_deinit(&pprof->strings);
    nt_weighing_deinit(export);
}

const nt_exporter nt_exporter_pprof = {
    .size = sizeof(struct pprof),
    .wanted = NT_WEIGHED_KINDS,
    .notice = nt_weighing_notice,
    .finish = finish,
    .deinit = deinit,
};
