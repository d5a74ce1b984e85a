#include "ipc/message.h"
#include "ipc/socket-name.h"
#include "tests/unit/test.h"

#define MAGIC "DOTNET_IPC_V1\0"
#define BUFFER_AND_FORMAT "\x40\0\0\0\1\0\0\0"
#define RUNDOWN_KEYWORDS "\x39\x01\x02\x80\0\0\0\0"
#define ONE_PROVIDER "\1\0\0\0\x10\0\0\0\0\0\0\0\4\0\0\0\2\0\0\0P\0\0\0\0\0\0\0"

static const uint32_t event_ids[] = {250};
static const ipc_provider provider = {"P", 0x10, 4, NULL, event_ids, 1, false};
static const ipc_config config = {64, true, IPC_RUNDOWN_DEFAULT, &provider, 1};

TEST(ipc_message, each_version_of_collect_has_its_layout) {
    const nt_span expected[] = {
        BYTES(MAGIC "\x38\0\2\2\0\0" BUFFER_AND_FORMAT ONE_PROVIDER),
        BYTES(MAGIC "\x39\0\2\3\0\0" BUFFER_AND_FORMAT "\1" ONE_PROVIDER),
        BYTES(MAGIC "\x3a\0\2\4\0\0" BUFFER_AND_FORMAT "\1\1" ONE_PROVIDER),
        BYTES(MAGIC "\x41\0\2\5\0\0" BUFFER_AND_FORMAT RUNDOWN_KEYWORDS "\1" ONE_PROVIDER),
        BYTES(MAGIC "\x4e\0\2\6\0\0\0\0\0\0" BUFFER_AND_FORMAT RUNDOWN_KEYWORDS "\1" ONE_PROVIDER
                    "\0\1\0\0\0\xfa\0\0\0"),
    };
    NT_CLEANUP(nt_buf_deinit) nt_buf out = {0};

    for (unsigned version = 1; version <= IPC_COLLECT_NEWEST; version++) {
        CHECK_INT(ipc_encode_collect(&out, version, &config, NULL), 0);
        CHECK_BYTES(nt_buf_span(&out), expected[version - 1]);
    }
}

TEST(ipc_message, harmful_sessions_are_not_encoded) {
    static char huge[40000];
    const ipc_provider bad[] = {{.name = ""}, {.name = " "}, {.name = "P", .level = 6}};
    const ipc_provider large = {.name = "P", .arguments = memset(huge, 'x', sizeof(huge) - 1)};
    NT_CLEANUP(nt_buf_deinit) nt_buf out = {0};

    CHECK_INT(ipc_encode_collect(&out, 2, &(ipc_config){0, true, 0, &provider, 1}, NULL), -EINVAL);
    CHECK_INT(ipc_encode_collect(&out, 2, &(ipc_config){1, true, 0, NULL, 0}, NULL), -EINVAL);
    CHECK_INT(ipc_encode_collect(&out, 2, &(ipc_config){1, true, 0, &large, 1}, NULL), -E2BIG);
    for (size_t i = 0; i < NT_COUNT(bad); i++)
        CHECK_INT(ipc_encode_collect(&out, 2, &(ipc_config){1, true, 0, &bad[i], 1}, NULL),
                  -EINVAL);
}

TEST(ipc_message, only_four_commands_are_allowed_without_a_payload) {
    uint8_t message[] = MAGIC "\x14\0..\0";

    for (unsigned command = 0; command <= UINT16_MAX; command++) {
        message[16] = (uint8_t)(command >> 8);
        message[17] = (uint8_t)command;
        CHECK_INT(ipc_command_allowed((nt_span){message, sizeof(message)}),
                  command == 0x400 || command == 0x401 || command == 0x404 || command == 0x408);
    }
}

TEST(ipc_message, an_altered_request_is_not_allowed) {
    static const struct {
        size_t offset;
        uint8_t value;
    } changes[] = {
        {0, 'X'},   /* magic */
        {17, 7},    /* a later version */
        {18, 1},    /* reserved */
        {20, 1},    /* a user_events session */
        {24, 0},    /* no buffer */
        {27, 1},    /* a vast buffer */
        {28, 2},    /* format */
        {40, 2},    /* not a bool */
        {41, 2},    /* more providers than there are */
        {53, 6},    /* level */
        {60, 0x80}, /* a name whose size overflows */
        {62, 0xD8}, /* half a surrogate pair */
        {63, 'Q'},  /* no terminator */
        {73, 0x40}, /* a filter whose size overflows */
    };
    NT_CLEANUP(nt_buf_deinit) nt_buf out = {0};

    for (size_t i = 0; i < NT_COUNT(changes); i++) {
        CHECK_INT(ipc_encode_collect(&out, 5, &config, NULL), 0);
        out.data[changes[i].offset] = changes[i].value;
        CHECK(!ipc_command_allowed(nt_buf_span(&out)));
    }
    CHECK_INT(ipc_encode_collect(&out, 5, &config, NULL), 0);
    nt_buf_put_u8(&out, 0);
    for (size_t size = 0; size <= out.size; size++) {
        out.data[14] = (uint8_t)size;
        CHECK_INT(ipc_command_allowed((nt_span){out.data, size}), size == out.size - 1);
    }
}

TEST(ipc_message, refusals_have_names) {
    nt_span payload;
    nt_error error;

    CHECK_INT(ipc_decode_reply(BYTES(MAGIC "\x18\0\xff\xff\0\0\x85\x13\x13\x80"), &payload, NULL),
              -ENOSYS);
    CHECK_INT(ipc_decode_reply(BYTES(MAGIC "\x18\0\xff\xff\0\0\x05\x40\0\x80"), &payload, &error),
              -EREMOTEIO);
    CHECK_CONTAINS(error.message, "FAIL (0x80004005)");
    CHECK_INT(ipc_decode_reply(BYTES(MAGIC "\x14\0\xff\xff\0\0"), &payload, NULL), -EBADMSG);
    CHECK_INT(ipc_message_size(BYTES(MAGIC "\x13\0\xff\0\0\0")), -EBADMSG);
}

TEST(ipc_message, process_info_is_read_whole_or_not_at_all) {
    nt_span payload = BYTES("\1\0\0\0\7\0\0\0\0\0\0\0"
                            "0123456789abcdef"
                            "\2\0\0\0c\0\0\0\0\0\0\0\1\0\0\0x\0\1\0\0\0\0\0"
                            "\3\0\0\0\x31\0\x30\0\0\0\2\0\0\0r\0\0\0");
    NT_CLEANUP(ipc_process_info_deinit) ipc_process_info info = {0};

    for (size_t size = 0; size < payload.size; size++)
        CHECK_INT(ipc_decode_process_info((nt_span){payload.data, size}, 3, &info, NULL), -EBADMSG);
    CHECK_INT(ipc_decode_process_info(payload, 3, &info, NULL), 0);
    CHECK_INT(info.pid, 7);
    CHECK_TEXT(info.command_line, "c");
    CHECK_TEXT(info.architecture, "x");
    CHECK_TEXT(info.assembly, "");
    CHECK_TEXT(info.runtime_identifier, "r");
    CHECK_INT(ipc_process_info_major(&info), 10);
}

TEST(ipc_message, a_greeting_names_its_process) {
    nt_span message = BYTES("ADVR_V1\0"
                            "0123456789abcdef\7\0\0\0\0\0\0\0\0\0");
    ipc_advertise advertise;

    CHECK_INT(ipc_decode_advertise(message, &advertise, NULL), 0);
    CHECK_INT(advertise.pid, 7);
    CHECK_INT(advertise.cookie[15], 'f');
    CHECK_INT(ipc_decode_advertise((nt_span){message.data, 33}, &advertise, NULL), -EBADMSG);
}

TEST(ipc_message, socket_names_survive_the_cut) {
    char path[IPC_SOCKET_PATH_SIZE];
    char folder[120] = "";
    ipc_socket_name name;

    CHECK_INT(ipc_socket_path(path, NULL, 12, 345), 0);
    CHECK_TEXT(path, "/tmp/dotnet-diagnostic-12-345-socket");
    CHECK(!ipc_socket_name_parse("dotnet-diagnostic-12-345-socket.bak", &name));
    CHECK(!ipc_socket_name_parse("dotnet-diagnostic-12--socket", &name));
    CHECK(!ipc_socket_name_parse("dotnet-diagnostic-dsrouter-12-345-socket", &name));

    for (size_t length = 1; length < 106; length++) {
        folder[length - 1] = 'x';
        CHECK_INT(ipc_socket_path(path, folder, 12, 345), length > 75);
        CHECK_INT(ipc_socket_name_parse(path + length + 1, &name), length <= 85);
        CHECK_INT(name.pid, 12);
        CHECK_INT(name.has_key && name.key == 345, length <= 81);
    }
    folder[105] = 'x';
    CHECK_INT(ipc_socket_path(path, folder, 12, 345), -ENAMETOOLONG);
}
