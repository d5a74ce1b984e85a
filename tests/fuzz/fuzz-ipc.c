/* Any bytes as a runtime's reply, as its greeting on a diagnostic port, and as a command. */
#include "ipc/message.h"
#include "tests/fuzz/fuzz.h"

#define COMMAND_SET_OFFSET 16

/* Written out here, apart from the product's list: StopTracing, the five CollectTracing, the three
 * ProcessInfo and ResumeRuntime. */
static bool is_harmless(const uint8_t *command) {
    return (command[0] == 2 && command[1] >= 1 && command[1] <= 6) ||
           (command[0] == 4 && (command[1] <= 1 || command[1] == 4 || command[1] == 8));
}

static void decode(nt_span payload) {
    uint64_t session_id;
    nt_error error;

    ipc_decode_session_id(payload, &session_id, &error);
    for (unsigned version = 1; version <= IPC_PROCESS_INFO_NEWEST; version++) {
        NT_CLEANUP(ipc_process_info_deinit) ipc_process_info info = {0};

        if (ipc_decode_process_info(payload, version, &info, &error) < 0)
            continue;
        REQUIRE(info.command_line && info.os && info.architecture && info.assembly &&
                info.runtime_version && info.runtime_identifier);
        ipc_process_info_major(&info);
    }
}

FUZZ(ipc) {
    int size = input.size < IPC_HEADER_SIZE
                   ? -EBADMSG
                   : ipc_message_size((nt_span){input.data, IPC_HEADER_SIZE});
    ipc_advertise advertise;
    nt_span payload;
    nt_error error;

    if (ipc_command_allowed(input))
        REQUIRE(size == (int)input.size && is_harmless(input.data + COMMAND_SET_OFFSET));
    if (ipc_decode_reply(input, &payload, &error) >= 0)
        decode(payload);
    ipc_decode_advertise(input, &advertise, &error);
}
