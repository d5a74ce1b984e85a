/*
 * The few runtime events that recording itself reads or writes: those that name code and
 * processes. Their leading fields are the same in every version, and hold no pointers.
 */
#pragma once

#include "lib/nettrace/metadata.h"
#include "lib/runtime/method.h"

typedef enum nt_role {
    NT_ROLE_NONE,
    NT_ROLE_METHOD_LOAD,
    NT_ROLE_METHOD_UNLOAD,
    NT_ROLE_ENTRY_POINT, /* precompiled code is about to run for the first time */
    NT_ROLE_MODULE_LOAD,
    NT_ROLE_MODULE_UNLOAD,
    NT_ROLE_EXCEPTION,

    /* From here on they describe no happening, and each file that we write has its own. */
    NT_ROLE_METHOD_START,
    NT_ROLE_METHOD_END,
    NT_ROLE_MODULE_RUNDOWN,
    NT_ROLE_RUNTIME_INFO,
    NT_ROLE_PROCESS_INFO,
} nt_role;

nt_role nt_role_lookup(const nt_metadata *metadata);

static inline nt_role nt_role_of(const nt_metadata *metadata) {
    return metadata->known_provider == NT_PROVIDER_OTHER ? NT_ROLE_NONE : nt_role_lookup(metadata);
}

static inline bool nt_role_is_bookkeeping(nt_role role) {
    return role >= NT_ROLE_METHOD_START;
}

/* Metadata for writing an event of a bookkeeping role. NULL when out of memory. */
nt_metadata *nt_role_metadata(nt_role role, uint8_t version);

/* The version in which nt_method_event_write() and nt_process_info_write() write. */
#define NT_METHOD_EVENT_VERSION 1
#define NT_PROCESS_INFO_VERSION 1

/* The caller gets a reference on the name. -EBADMSG or -ENOMEM. */
int nt_method_event_read(nt_role role, nt_span payload, nt_name_pool *pool, nt_method *method);
void nt_method_event_write(nt_buf *out, const nt_method *method);

/* `path` is UTF-16, in the payload. False if that is malformed. */
bool nt_module_event_read(nt_span payload, uint64_t *id, nt_span *path);

void nt_process_info_write(nt_buf *out, const char *command_line, const char *os,
                           const char *architecture);

/* A runtime information event for a version such as "8.0.15+1a2b". */
void nt_runtime_info_write(nt_buf *out, const char *version);

/* Copies an exception event, leaving its message empty. */
void nt_exception_event_redact(nt_buf *out, nt_span payload);
