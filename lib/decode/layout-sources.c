/*
 * Events of well-known EventSources whose metadata lists no fields, because the runtime cannot
 * describe a list of pairs. They are found by name: ids have moved between releases.
 */
#include <strings.h>

#include "lib/decode/table.h"

static const nt_field pair[] = {TEXT("Key"), TEXT("Value")};

static const nt_field pair_element[] = {OBJECT("", pair)};

#define ARGUMENTS                                                                                  \
    { "Arguments", NT_TYPE_ARRAY, 0, LIST(pair_element) }

static const nt_field diagnostic[] = {TEXT("SourceName"), TEXT("EventName"), ARGUMENTS};

static const nt_field activity[] = {TEXT("SourceName"), TEXT("ActivityName"), ARGUMENTS};

static const nt_table_row *const diagnostic_rows[] = {
    EVENT("Event", INFO, diagnostic, 0),
    EVENT("Activity1Start", START, diagnostic, 0),
    EVENT("Activity1Stop", STOP, diagnostic, 0),
    EVENT("Activity2Start", START, diagnostic, 0),
    EVENT("Activity2Stop", STOP, diagnostic, 0),
    EVENT("RecursiveActivity1Start", START, diagnostic, 0),
    EVENT("RecursiveActivity1Stop", STOP, diagnostic, 0),
    EVENT("ActivityStart", START, activity, 0),
    EVENT("ActivityStop", STOP, activity, 0),
};

static const nt_field exception[] = {
    TEXT("TypeName"),
    TEXT("Message"),
    FIELD(I32, "HResult"),
    TEXT("VerboseMessage"),
};

static const nt_field message[] = {
    STYLED(U32, "Level", LOG_LEVEL),
    FIELD(I32, "FactoryID"),
    TEXT("LoggerName"),
    FIELD(I32, "EventId"),
    TEXT("EventName"),
    OBJECT("Exception", exception),
    ARGUMENTS,
    TEXT("ActivityTraceId"),
    TEXT("ActivitySpanId"),
    TEXT("ActivityTraceFlags"),
};

static const nt_field scope[] = {
    FIELD(I32, "ID"),
    FIELD(I32, "FactoryID"),
    TEXT("LoggerName"),
    ARGUMENTS,
};

static const nt_table_row *const logging_rows[] = {
    EVENT("Message", INFO, message, 0, 7, 7),
    EVENT("ActivityStart", START, scope, 0),
};

static const struct {
    const char *provider;
    nt_table table;
} sources[] = {
    {"Microsoft-Diagnostics-DiagnosticSource", LIST(diagnostic_rows)},
    {"Microsoft-Extensions-Logging", LIST(logging_rows)},
};

const nt_table_row *nt_table_find_source(const char *provider, const char *name) {
    for (size_t i = 0; i < NT_COUNT(sources); i++) {
        const nt_table *table = &sources[i].table;

        if (strcasecmp(provider, sources[i].provider) != 0)
            continue;
        for (size_t row = 0; row < table->count; row++)
            if (strcmp(name, table->rows[row]->name) == 0)
                return table->rows[row];
    }
    return NULL;
}
