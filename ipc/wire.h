/*
 * The protocol's constants, for the codec alone. Where they differ from the protocol's document,
 * they are what runtimes really do.
 */
#pragma once

#include "ipc/message.h"

/* Each ends with its zero byte on the wire too. */
#define IPC_MAGIC "DOTNET_IPC_V1"
#define IPC_ADVERTISE_MAGIC "ADVR_V1"

/* The command set in the high byte and the command in the low one. */
typedef enum ipc_command {
    IPC_STOP_TRACING = 0x0201,
    IPC_COLLECT_TRACING_1 = 0x0202, /* versions 2 to 5 follow it */
    IPC_PROCESS_INFO_1 = 0x0400,
    IPC_RESUME_RUNTIME = 0x0401,
    IPC_PROCESS_INFO_2 = 0x0404,
    IPC_PROCESS_INFO_3 = 0x0408,
    IPC_REPLY_OK = 0xFF00,
    IPC_REPLY_ERROR = 0xFFFF,
} ipc_command;

#define IPC_SESSION_STREAMING 0
#define IPC_FORMAT_NETTRACE 1
#define IPC_LEVEL_MAX 5
#define IPC_PROVIDERS_MAX 1000

typedef struct ipc_header {
    uint16_t size;
    unsigned command;
    uint16_t reserved;
} ipc_header;

/* Fails the cursor unless the magic is right. */
static inline ipc_header ipc_take_header(nt_cursor *in) {
    nt_span magic = {(const uint8_t *)IPC_MAGIC, sizeof(IPC_MAGIC)};
    ipc_header header;

    if (!nt_span_equal(nt_cursor_take(in, magic.size), magic))
        nt_cursor_fail(in);
    header.size = nt_cursor_u16(in);
    header.command = __builtin_bswap16(nt_cursor_u16(in));
    header.reserved = nt_cursor_u16(in);
    return header;
}

/* A count of UTF-16 units, then the units. The last is zero, unless there are none. */
static inline nt_span ipc_take_string(nt_cursor *in) {
    uint32_t units = nt_cursor_u32(in);

    return nt_cursor_take(in, 2 * (size_t)NT_MIN(units, IPC_MESSAGE_SIZE_MAX));
}
