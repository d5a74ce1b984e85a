/*
 * The few runtime events that recording itself reads or writes: those that name code and
 * processes. Their leading fields are the same in every version, and hold no pointers.
 * universal.h reads and writes those whose provider is Universal.System.
 */
#pragma once

#include "lib/nettrace/format.h"
#include "lib/nettrace/metadata.h"
#include "lib/runtime/method.h"

typedef enum nt_role {
    NT_ROLE_NONE,
    NT_ROLE_METHOD_LOAD,
    NT_ROLE_METHOD_UNLOAD,
    NT_ROLE_MODULE_LOAD,
    NT_ROLE_MODULE_UNLOAD,
    NT_ROLE_PROCESS_CREATE,

    /*
     * From here on they say nothing of what the process did, and each file that we write has its
     * own.
     */
    NT_ROLE_METHOD_START,
    NT_ROLE_METHOD_END,
    NT_ROLE_MODULE_RUNDOWN,
    NT_ROLE_METHOD_LOCATION,
    NT_ROLE_RUNTIME_INFO,
    NT_ROLE_PROCESS_INFO,
    NT_ROLE_EXISTING_PROCESS,
    NT_ROLE_MAPPING, /* The rest name native code. */
    NT_ROLE_MAPPING_METADATA,
    NT_ROLE_SYMBOL,
} nt_role;

/* Names a method in one build of its assembly, whatever code is made of it. It has no padding. */
typedef struct nt_location_key {
    uint8_t pdb[NT_GUID_SIZE]; /* the signature of the assembly's PDB */
    uint32_t token;
} nt_location_key;

nt_role nt_role_lookup(const nt_metadata *metadata);

static inline nt_role nt_role_of(const nt_metadata *metadata) {
    return metadata->known_provider == NT_PROVIDER_OTHER ? NT_ROLE_NONE : nt_role_lookup(metadata);
}

static inline bool nt_role_is_bookkeeping(nt_role role) {
    return role >= NT_ROLE_METHOD_START;
}

/* Whether it only names code, which a file may do long after the process has gone. */
static inline bool nt_event_names_code(const nt_metadata *metadata) {
    return metadata->known_provider == NT_PROVIDER_RUNDOWN ||
           (metadata->known_provider == NT_PROVIDER_UNIVERSAL_SYSTEM &&
            nt_role_lookup(metadata) >= NT_ROLE_MAPPING);
}

static inline bool nt_role_names_process(nt_role role) {
    return role == NT_ROLE_PROCESS_INFO || role == NT_ROLE_EXISTING_PROCESS ||
           role == NT_ROLE_PROCESS_CREATE;
}

/* Metadata for writing an event of a bookkeeping role. NULL when out of memory. */
nt_metadata *nt_role_metadata(nt_role role, uint8_t version);

/* The version in which nt_method_event_write() and nt_process_info_write() write. */
#define NT_METHOD_EVENT_VERSION 1
#define NT_PROCESS_INFO_VERSION 1

/* The caller gets a reference on the name. -EBADMSG or -ENOMEM. */
int nt_method_event_read(nt_span payload, nt_name_pool *pool, nt_method *method);
void nt_method_event_write(nt_buf *out, const nt_method *method);

/* `path` is UTF-16, in the payload. `pdb` is zero if it has none. False if it is malformed. */
bool nt_module_event_read(nt_span payload, uint64_t *id, nt_span *path, uint8_t pdb[NT_GUID_SIZE]);

/* Writes version 0 of the event, for a module of which only the assembly's name is known. */
void nt_module_event_write(nt_buf *out, uint64_t id, nt_span assembly);

/* `file` is read as UTF-16 in the payload, and is written from UTF-8. False if it is malformed. */
bool nt_location_event_read(nt_span payload, nt_location_key *key, uint32_t *line, nt_span *file);
void nt_location_event_write(nt_buf *out, const nt_location_key *key, uint32_t line, nt_span file);

void nt_process_info_write(nt_buf *out, const char *command_line, const char *os,
                           const char *architecture);

/* A runtime information event for a version such as "8.0.15+1a2b". */
void nt_runtime_info_write(nt_buf *out, const char *version);
