/* Reading what a runtime sends. */
#include "ipc/wire.h"

#include <inttypes.h>

#include "lib/base/text.h"

#define UNKNOWN_COMMAND UINT32_C(0x80131385)
#define MAJOR_VERSION_MAX 1000

typedef struct known_error {
    uint32_t code;
    const char *name;
    const char *meaning;
} known_error;

static const known_error known_errors[] = {
    {0x80131384, "BAD_ENCODING", "it could not read the request"},
    {UNKNOWN_COMMAND, "UNKNOWN_COMMAND", "it is too old for this command"},
    {0x80131386, "UNKNOWN_MAGIC", "it speaks another version of the protocol"},
    {0x80131515, "NOT_SUPPORTED", "it does not support this"},
    {0x80004005, "FAIL", "it may be exiting, or have all the 64 sessions that it allows"},
    {0x8013135B, "NOT_YET_AVAILABLE", "it is still starting"},
    {0x80131371, "RUNTIME_UNINITIALIZED", "it is still starting"},
    {0x80070057, "INVALID_ARGUMENT", "it rejected an argument"},
    {0x8007007A, "INSUFFICIENT_BUFFER", "a buffer was too small"},
    {0x8007000E, "OUT_OF_MEMORY", "it is out of memory"},
};

static const known_error *find_error(uint32_t code) {
    for (size_t i = 0; i < NT_COUNT(known_errors); i++)
        if (known_errors[i].code == code)
            return &known_errors[i];
    return NULL;
}

static int refusal(uint32_t code, nt_error *error) {
    const known_error *known = find_error(code);

    if (!known)
        return nt_fail(error, -EREMOTEIO, "the runtime answered with error 0x%08" PRIX32, code);
    return nt_fail(error, code == UNKNOWN_COMMAND ? -ENOSYS : -EREMOTEIO,
                   "the runtime answered %s (0x%08" PRIX32 "): %s", known->name, code,
                   known->meaning);
}

int ipc_message_size(nt_span header) {
    nt_cursor in = nt_cursor_over(header.data, header.size);
    uint16_t size = ipc_take_header(&in).size;

    return in.failed || size < IPC_HEADER_SIZE ? -EBADMSG : size;
}

int ipc_decode_reply(nt_span message, nt_span *payload, nt_error *error) {
    nt_cursor in = nt_cursor_over(message.data, message.size);
    ipc_header header = ipc_take_header(&in);
    bool whole = !in.failed && header.size == message.size;

    if (whole && header.command == IPC_REPLY_OK) {
        *payload = nt_cursor_take(&in, nt_cursor_left(&in));
        return 0;
    }
    if (whole && header.command == IPC_REPLY_ERROR && nt_cursor_left(&in) >= sizeof(uint32_t))
        return refusal(nt_cursor_u32(&in), error);
    return nt_fail(error, -EBADMSG, "the reply is not one of a .NET runtime");
}

int ipc_decode_session_id(nt_span payload, uint64_t *session_id, nt_error *error) {
    nt_cursor in = nt_cursor_over(payload.data, payload.size);

    *session_id = nt_cursor_u64(&in);
    return *session_id ? 0 : nt_fail(error, -EBADMSG, "the runtime's reply names no session");
}

/* Empty unless `present`. NULL when out of memory. */
static char *take_text(nt_cursor *in, bool present) {
    nt_span units = present ? ipc_take_string(in) : (nt_span){0};
    nt_cursor terminated = nt_cursor_over(units.data, units.size);
    nt_span before_zero = nt_cursor_utf16(&terminated);
    nt_buf text = {0};

    nt_text_from_utf16(&text, terminated.failed && units.size ? units : before_zero);
    return nt_buf_steal_text(&text);
}

int ipc_decode_process_info(nt_span payload, unsigned version, ipc_process_info *info,
                            nt_error *error) {
    nt_cursor in = nt_cursor_over(payload.data, payload.size);
    /* The third command numbers its layouts, and later ones only append. */
    uint32_t layout = version >= 3 ? nt_cursor_u32(&in) : 0;

    info->version = version;
    info->pid = nt_cursor_u64(&in);
    nt_cursor_copy(&in, info->cookie, sizeof(info->cookie));
    info->command_line = take_text(&in, true);
    info->os = take_text(&in, true);
    info->architecture = take_text(&in, true);
    info->assembly = take_text(&in, version >= 2);
    info->runtime_version = take_text(&in, version >= 2);
    info->runtime_identifier = take_text(&in, layout >= 1);

    bool complete = info->command_line && info->os && info->architecture && info->assembly &&
                    info->runtime_version && info->runtime_identifier;
    if (complete && !in.failed)
        return 0;
    ipc_process_info_deinit(info);
    return complete ? nt_fail(error, -EBADMSG, "the runtime's description of itself is cut short")
                    : nt_fail_memory(error);
}

void ipc_process_info_deinit(ipc_process_info *info) {
    free(info->command_line);
    free(info->os);
    free(info->architecture);
    free(info->assembly);
    free(info->runtime_version);
    free(info->runtime_identifier);
    *info = (ipc_process_info){0};
}

unsigned ipc_process_info_major(const ipc_process_info *info) {
    static const unsigned first_with_version[IPC_PROCESS_INFO_NEWEST + 1] = {3, 5, 6, 8};
    unsigned least = first_with_version[NT_MIN(info->version, IPC_PROCESS_INFO_NEWEST)];
    unsigned long stated = strtoul(info->runtime_version, NULL, 10);

    return stated > least && stated < MAJOR_VERSION_MAX ? (unsigned)stated : least;
}

int ipc_decode_advertise(nt_span message, ipc_advertise *advertise, nt_error *error) {
    nt_span magic = {(const uint8_t *)IPC_ADVERTISE_MAGIC, sizeof(IPC_ADVERTISE_MAGIC)};
    nt_cursor in = nt_cursor_over(message.data, message.size);

    if (message.size != IPC_ADVERTISE_SIZE ||
        !nt_span_equal(nt_cursor_take(&in, magic.size), magic))
        return nt_fail(error, -EBADMSG, "the greeting is not one of a .NET runtime");
    nt_cursor_copy(&in, advertise->cookie, sizeof(advertise->cookie));
    advertise->pid = nt_cursor_u64(&in);
    return 0;
}
