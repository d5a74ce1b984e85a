/*
 * The check that stands between the unprivileged daemon and every runtime. It reads each byte of a
 * request, so that a runtime's own parser only ever sees what our encoder could have written.
 */
#include "ipc/wire.h"

#define SURROGATE_MASK 0xFC00
#define HIGH_SURROGATE 0xD800
#define LOW_SURROGATE 0xDC00

static void require(nt_cursor *in, bool condition) {
    if (!condition)
        nt_cursor_fail(in);
}

static void check_bool(nt_cursor *in) {
    require(in, nt_cursor_u8(in) <= 1);
}

/* Valid UTF-16 that is not empty and has one zero, at its end. */
static bool is_text(nt_span text) {
    nt_cursor units = nt_cursor_over(text.data, text.size);

    require(&units, text.size > sizeof(uint16_t));
    while (nt_cursor_left(&units) > sizeof(uint16_t)) {
        uint16_t unit = nt_cursor_u16(&units);

        require(&units, unit != 0 && (unit & SURROGATE_MASK) != LOW_SURROGATE);
        if ((unit & SURROGATE_MASK) == HIGH_SURROGATE)
            require(&units, (nt_cursor_u16(&units) & SURROGATE_MASK) == LOW_SURROGATE);
    }
    return nt_cursor_u16(&units) == 0 && !units.failed;
}

/* Runtimes refuse a blank name on a path where some of them crash. */
static bool starts_blank(nt_span text) {
    nt_cursor units = nt_cursor_over(text.data, text.size);

    return nt_cursor_u16(&units) <= ' ';
}

static void check_provider(nt_cursor *in, unsigned version) {
    nt_cursor_u64(in); /* keywords */
    require(in, nt_cursor_u32(in) <= IPC_LEVEL_MAX);

    nt_span name = ipc_take_string(in);
    nt_span arguments = ipc_take_string(in);
    require(in, is_text(name) && !starts_blank(name));
    require(in, arguments.size == 0 || is_text(arguments));
    if (version < IPC_COLLECT_EVENT_FILTER)
        return;
    check_bool(in);

    uint32_t event_ids = nt_cursor_u32(in);
    nt_cursor_take(in, sizeof(uint32_t) * NT_MIN(event_ids, IPC_MESSAGE_SIZE_MAX));
}

/* A buffer of size 0, or an unknown format, crashes .NET 6 to 9. */
static void check_collect(nt_cursor *in, unsigned version) {
    if (version >= IPC_COLLECT_EVENT_FILTER)
        require(in, nt_cursor_u32(in) == IPC_SESSION_STREAMING);

    uint32_t buffer_mb = nt_cursor_u32(in);
    require(in, buffer_mb >= 1 && buffer_mb <= IPC_BUFFER_MB_MAX);
    require(in, nt_cursor_u32(in) == IPC_FORMAT_NETTRACE);
    if (version >= IPC_COLLECT_RUNDOWN_KEYWORDS)
        nt_cursor_u64(in);
    else if (version >= IPC_COLLECT_RUNDOWN_SWITCH)
        check_bool(in);
    if (version >= IPC_COLLECT_STACK_SWITCH)
        check_bool(in);

    uint32_t providers = nt_cursor_u32(in);
    require(in, providers >= 1 && providers <= IPC_PROVIDERS_MAX);
    for (uint32_t i = 0; i < providers && !in->failed; i++)
        check_provider(in, version);
}

bool ipc_command_allowed(nt_span message) {
    nt_cursor in = nt_cursor_over(message.data, message.size);
    ipc_header header = ipc_take_header(&in);

    require(&in, header.size == message.size && header.reserved == 0);
    switch (header.command) {
    case IPC_PROCESS_INFO_1:
    case IPC_PROCESS_INFO_2:
    case IPC_PROCESS_INFO_3:
    case IPC_RESUME_RUNTIME:
        break;
    case IPC_STOP_TRACING:
        require(&in, nt_cursor_u64(&in) != 0);
        break;
    case IPC_COLLECT_TRACING_1 ... IPC_COLLECT_TRACING_1 + IPC_COLLECT_NEWEST - 1:
        check_collect(&in, header.command - IPC_COLLECT_TRACING_1 + 1);
        break;
    default:
        return false;
    }
    return !in.failed && nt_cursor_left(&in) == 0;
}
