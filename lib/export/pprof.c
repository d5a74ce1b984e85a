/*
 * pprof's profile.proto, in gzip. A message's fields may come in any order, so each string goes out
 * just ahead of its first use. Each frame is a function and a location with the same id.
 */
#include <inttypes.h>
#include <stdio.h>

#include "lib/base/gzip.h"
#include "lib/base/protobuf.h"
#include "lib/base/text.h"
#include "lib/export/weights.h"

#define GZIP_CHUNK (64 * NT_KIB)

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

/* These weights get a second sample type, which counts their events. */
static const char *const count_names[NT_WEIGHTS] = {
    [NT_WEIGHT_THREAD_TIME] = "samples",
    [NT_WEIGHT_CONTENTION] = "lock-waits",
    [NT_WEIGHT_CPU] = "cpu-samples",
};

struct pprof {
    nt_weighing weighing;
    nt_buf profile, message, inner; /* Each holds the open message of one depth. */
    nt_dict strings;                /* This has each string's index plus one. */
    nt_gzip gzip;
};

/* Returns a string's index. It is made printable, since pprof shows it on a terminal as it is. */
static uint64_t intern(struct pprof *pprof, const char *text) {
    uint64_t *index = nt_dict_insert(&pprof->strings, nt_span_of(text), sizeof(*index));

    if (!index) {
        pprof->profile.failed = true;
        return 0;
    }
    if (!*index) {
        *index = pprof->strings.count;
        nt_text_printable(&pprof->weighing.export.text, nt_span_of(text));
        nt_protobuf_drain(&pprof->profile, PROFILE_STRING, &pprof->weighing.export.text);
    }
    return *index - 1;
}

static int compress_profile(struct pprof *pprof, bool last, nt_error *error) {
    nt_export *export = &pprof->weighing.export;

    if (pprof->profile.failed || (!last && pprof->profile.size < GZIP_CHUNK))
        return nt_buf_status(&pprof->profile);
    if (nt_gzip_put(&pprof->gzip, nt_buf_span(&pprof->profile), last, &export->out) < 0)
        return -ENOMEM;
    nt_buf_clear(&pprof->profile);
    return nt_export_write_if_large(export, error);
}

static void put_sample_type(struct pprof *pprof, const char *name, const char *unit) {
    nt_protobuf_number(&pprof->message, VALUE_TYPE_NAME, intern(pprof, name));
    nt_protobuf_number(&pprof->message, VALUE_TYPE_UNIT, intern(pprof, unit));
    nt_protobuf_drain(&pprof->profile, PROFILE_SAMPLE_TYPE, &pprof->message);
}

static void put_heading(struct pprof *pprof) {
    const nt_export *export = &pprof->weighing.export;
    const char *first = NULL;
    char comment[64];

    intern(pprof, ""); /* The format wants this at index 0. */
    for (nt_weight weight = NT_WEIGHT_THREAD_TIME; weight < NT_WEIGHTS; weight++) {
        if (!pprof->weighing.profiles[weight].count)
            continue;

        /* Viewers open thread time, or else CPU time, although that is the last column. */
        if (!first ||
            (weight == NT_WEIGHT_CPU && !pprof->weighing.profiles[NT_WEIGHT_THREAD_TIME].count))
            first = nt_weight_name(weight);
        put_sample_type(pprof, nt_weight_name(weight), nt_weight_unit(weight));
        if (count_names[weight])
            put_sample_type(pprof, count_names[weight], "count");
    }
    nt_protobuf_number(&pprof->profile, PROFILE_DEFAULT_SAMPLE_TYPE,
                       intern(pprof, first ? first : ""));
    nt_protobuf_number(&pprof->profile, PROFILE_TIME, (uint64_t)(export->origin.utc));
    nt_protobuf_number(&pprof->profile, PROFILE_DURATION, nt_export_elapsed(export, export->end));
    snprintf(comment, sizeof(comment), "At least %" PRIu64 " events were lost",
             export->counts.lost);
    if (export->counts.lost)
        nt_protobuf_number(&pprof->profile, PROFILE_COMMENT, intern(pprof, comment));

    /* This keeps pprof from looking for a program to take names from. */
    nt_protobuf_number(&pprof->message, MAPPING_ID, THE_MAPPING);
    nt_protobuf_number(&pprof->message, MAPPING_HAS_FUNCTIONS, true);
    nt_protobuf_drain(&pprof->profile, PROFILE_MAPPING, &pprof->message);
}

/* With a system name equal to the name, pprof would take it for C++ and cut out `<Main>`. */
static void put_frame(struct pprof *pprof, uint64_t id, const char *name, const char *module) {
    nt_protobuf_number(&pprof->message, FUNCTION_ID, id);
    nt_protobuf_number(&pprof->message, FUNCTION_NAME, intern(pprof, name));
    nt_protobuf_number(&pprof->message, FUNCTION_FILE, intern(pprof, module));
    nt_protobuf_drain(&pprof->profile, PROFILE_FUNCTION, &pprof->message);

    nt_protobuf_number(&pprof->message, LOCATION_ID, id);
    nt_protobuf_number(&pprof->message, LOCATION_MAPPING, THE_MAPPING);
    nt_protobuf_number(&pprof->inner, LINE_FUNCTION, id);
    nt_protobuf_drain(&pprof->message, LOCATION_LINE, &pprof->inner);
    nt_protobuf_drain(&pprof->profile, PROFILE_LOCATION, &pprof->message);
}

static void put_label(struct pprof *pprof, const char *key, const char *text) {
    nt_protobuf_number(&pprof->inner, LABEL_KEY, intern(pprof, key));
    nt_protobuf_number(&pprof->inner, LABEL_TEXT, intern(pprof, text));
    nt_protobuf_drain(&pprof->message, SAMPLE_LABEL, &pprof->inner);
}

static void put_values(struct pprof *pprof, nt_weight own, const nt_profile_entry *entry) {
    for (nt_weight weight = NT_WEIGHT_THREAD_TIME; weight < NT_WEIGHTS; weight++) {
        if (!pprof->weighing.profiles[weight].count)
            continue;
        nt_buf_put_varuint(&pprof->inner, weight == own ? entry->weight : 0);
        if (count_names[weight])
            nt_buf_put_varuint(&pprof->inner, weight == own ? entry->count : 0);
    }
    nt_protobuf_drain(&pprof->message, SAMPLE_VALUES, &pprof->inner);
}

static void put_sample(struct pprof *pprof, nt_weight weight, const nt_profile_entry *entry) {
    const nt_export_process *process = nt_weighing_owner(&pprof->weighing, entry)->process;
    char pid[sizeof("18446744073709551615")];

    for (size_t depth = 0; depth < entry->stack->count; depth++)
        nt_buf_put_varuint(&pprof->inner, entry->stack->frames[depth] + 1);
    if (!entry->stack->count) /* pprof would leave it out of every view */
        nt_buf_put_varuint(&pprof->inner, pprof->weighing.export.stacks.frames.count + 1);
    nt_protobuf_drain(&pprof->message, SAMPLE_LOCATIONS, &pprof->inner);
    put_values(pprof, weight, entry);
    snprintf(pid, sizeof(pid), "%" PRIu64, process->pid);
    put_label(pprof, "process", process->name);
    put_label(pprof, "pid", pid);
    if (process->place)
        put_label(pprof, "place", process->place);
    if (*entry->label)
        put_label(pprof, "type", entry->label);
    nt_protobuf_drain(&pprof->profile, PROFILE_SAMPLE, &pprof->message);
}

static int write_samples(struct pprof *pprof, nt_weight weight, nt_error *error) {
    const nt_profile *profile = &pprof->weighing.profiles[weight];
    int r = 0;

    for (const nt_profile_entry *entry = NULL;
         r == 0 && (entry = nt_profile_next(profile, entry));) {
        put_sample(pprof, weight, entry);
        r = compress_profile(pprof, false, error);
    }
    return r;
}

static int finish(nt_export *export, nt_error *error) {
    struct pprof *pprof = (struct pprof *)export;
    int r = nt_weighing_close(&pprof->weighing, error);

    if (r < 0)
        return r;
    put_heading(pprof);
    for (size_t i = 0; r == 0 && i < export->stacks.frames.count; i++) {
        const nt_frame *frame = export->stacks.frames.items[i];

        put_frame(pprof, i + 1, frame->name, frame->module);
        r = compress_profile(pprof, false, error);
    }
    put_frame(pprof, export->stacks.frames.count + 1, NT_FRAME_NO_STACK, "");
    for (nt_weight weight = NT_WEIGHT_THREAD_TIME; r == 0 && weight < NT_WEIGHTS; weight++)
        r = write_samples(pprof, weight, error);
    return r < 0 ? r : compress_profile(pprof, true, error);
}

static void deinit(nt_export *export) {
    struct pprof *pprof = (struct pprof *)export;

    nt_gzip_deinit(&pprof->gzip);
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
