/*
 * The messages of the .NET Diagnostics IPC protocol, free of I/O. A connection carries one request
 * and one reply, and after a reply to CollectTracing, the trace.
 *
 * Encoders replace the contents of `out`. They refuse, with -EINVAL or -E2BIG, whatever
 * ipc_command_allowed() would: some malformed requests crash the runtime that gets them.
 */
#pragma once

#include "lib/base/buf.h"
#include "lib/base/error.h"

#define IPC_HEADER_SIZE 20
#define IPC_MESSAGE_SIZE_MAX 65535
#define IPC_ADVERTISE_SIZE 34
#define IPC_COOKIE_SIZE 16

#define IPC_PROCESS_INFO_NEWEST 3
#define IPC_COLLECT_NEWEST 5

/* The version of CollectTracing that first carries each option. */
#define IPC_COLLECT_RUNDOWN_SWITCH 2
#define IPC_COLLECT_STACK_SWITCH 3
#define IPC_COLLECT_RUNDOWN_KEYWORDS 4
#define IPC_COLLECT_EVENT_FILTER 5

#define IPC_BUFFER_MB_MAX 4096

/* What a runtime uses when it cannot be told. */
#define IPC_RUNDOWN_DEFAULT UINT64_C(0x80020139)

typedef struct ipc_provider {
    const char *name;
    uint64_t keywords;
    uint32_t level;
    const char *arguments;     /* "key=value;key=value", or NULL */
    const uint32_t *event_ids; /* left out, or with `only_these` the only ones kept */
    size_t event_id_count;
    bool only_these;
} ipc_provider;

/* An older version drops the options that it lacks, and so records more, never less. */
typedef struct ipc_config {
    uint32_t buffer_mb;
    bool stacks;
    uint64_t rundown_keywords; /* 0 for no rundown */
    const ipc_provider *providers;
    size_t provider_count; /* at least one */
} ipc_config;

/* Owns its strings, which are valid UTF-8 and never NULL once decoded. Any may be empty. */
typedef struct ipc_process_info {
    unsigned version; /* of the command: 1 from .NET 5, 2 from 6, 3 from 8 */
    uint64_t pid;     /* in the process's own namespace */
    uint8_t cookie[IPC_COOKIE_SIZE];
    char *command_line; /* early in start-up it lacks the arguments */
    char *os;
    char *architecture;
    char *assembly;           /* from version 2; empty early in start-up */
    char *runtime_version;    /* from version 2 */
    char *runtime_identifier; /* from version 3 */
} ipc_process_info;

/* What a runtime sends first when it connects to a diagnostic port. */
typedef struct ipc_advertise {
    uint8_t cookie[IPC_COOKIE_SIZE];
    uint64_t pid;
} ipc_advertise;

int ipc_encode_process_info(nt_buf *out, unsigned version);
int ipc_encode_collect(nt_buf *out, unsigned version, const ipc_config *config, nt_error *error);
int ipc_encode_stop(nt_buf *out, uint64_t session_id);
int ipc_encode_resume(nt_buf *out);

/*
 * Whether `message` is exactly one well-formed ProcessInfo, streaming CollectTracing, StopTracing
 * or ResumeRuntime. Other commands load code, write files or change the environment. It trusts
 * nothing in `message` and allocates nothing.
 */
bool ipc_command_allowed(nt_span message);

/* The size of the whole message that starts with these IPC_HEADER_SIZE bytes, or -EBADMSG. */
int ipc_message_size(nt_span header);

/*
 * Finds the payload of a whole reply. The runtime's refusals are -ENOSYS for a command that it
 * does not know and -EREMOTEIO for the rest, with the error's name in the message.
 */
int ipc_decode_reply(nt_span message, nt_span *payload, nt_error *error);

/* These take a reply's payload. `info` is left zeroed on failure. */
int ipc_decode_process_info(nt_span payload, unsigned version, ipc_process_info *info,
                            nt_error *error);
int ipc_decode_session_id(nt_span payload, uint64_t *session_id, nt_error *error);

void ipc_process_info_deinit(ipc_process_info *info);

/* The runtime's major version. Version 0, for a runtime with no ProcessInfo, gives 3. */
unsigned ipc_process_info_major(const ipc_process_info *info);

int ipc_decode_advertise(nt_span message, ipc_advertise *advertise, nt_error *error);
