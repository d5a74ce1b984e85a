#include "daemon/connector/build-options.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "daemon/connector/proc.h"
#include "ipc/socket-name.h"
#include "lib/store/file.h"

/* A program ends in the names of its sections, or in the list of the files in its bundle. */
#define PIECE_SIZE (256 * NT_KIB)
#define PROGRAM_SEARCHED_MAX (512 * NT_MIB)

/* Only NativeAOT's compiler makes this section. */
#define NATIVE_AOT_SECTION "\0__managedcode"

#define CONFIG_SUFFIX ".runtimeconfig.json"
#define ASP_NET_FRAMEWORK "\"Microsoft.AspNetCore.App\""
#define EVENT_SOURCE_SWITCH "\"System.Diagnostics.Tracing.EventSource.IsSupported\""

/*
 * A bundle's entry is an offset, a size and a compressed size, a type, and a name with its length.
 */
#define ENTRY_NUMBERS_SIZE (3 * sizeof(uint64_t))
#define ENTRY_TYPE_CONFIG 4
#define ENTRY_NAME_MAX 127

static const uint8_t *find(nt_span bytes, const char *text, size_t size) {
    return bytes.size ? memmem(bytes.data, bytes.size, text, size) : NULL;
}

/* The runtime allows comments in this file, and takes the value in quotes and in any case too. */
bool build_options_disable_event_source(nt_span config) {
    bool in_string = false;

    for (size_t at = 0; at < config.size; at++) {
        nt_span rest = {config.data + at, config.size - at};

        if (in_string) {
            in_string = rest.data[0] != '"';
            at += rest.data[0] == '\\';
        } else if (nt_span_starts_with(rest, "//") || nt_span_starts_with(rest, "/*")) {
            const char *closer = rest.data[1] == '/' ? "\n" : "*/";
            const uint8_t *end =
                find((nt_span){rest.data + 2, rest.size - 2}, closer, strlen(closer));

            at = end ? (size_t)(end - config.data) + strlen(closer) - 1 : config.size;
        } else if (nt_span_starts_with(rest, EVENT_SOURCE_SWITCH)) {
            at += strlen(EVENT_SOURCE_SWITCH);
            while (at < config.size && config.data[at] && strchr(" \t\r\n:\"", config.data[at]))
                at++;
            return config.size - at >= strlen("false") &&
                   strncasecmp((const char *)config.data + at, "false", strlen("false")) == 0;
        } else {
            in_string = rest.data[0] == '"';
        }
    }
    return false;
}

bool build_options_find_bundled_config(nt_span tail, uint64_t *offset, uint64_t *size) {
    const uint8_t *suffix;

    for (nt_span rest = tail; (suffix = find(rest, CONFIG_SUFFIX, strlen(CONFIG_SUFFIX)));) {
        size_t end = (size_t)(suffix - tail.data) + strlen(CONFIG_SUFFIX);

        for (size_t length = strlen(CONFIG_SUFFIX);
             length <= ENTRY_NAME_MAX && length + 2 + ENTRY_NUMBERS_SIZE <= end; length++) {
            const uint8_t *type = tail.data + end - length - 2;

            if (type[0] != ENTRY_TYPE_CONFIG || type[1] != length)
                continue;

            nt_cursor numbers = nt_cursor_over(type - ENTRY_NUMBERS_SIZE, ENTRY_NUMBERS_SIZE);
            *offset = nt_cursor_u64(&numbers);
            *size = nt_cursor_u64(&numbers);
            return true;
        }
        rest = (nt_span){tail.data + end, tail.size - end};
    }
    return false;
}

/* `room` has PIECE_SIZE bytes. What cannot be read is empty. */
static nt_span read_piece(int fd, uint64_t offset, uint64_t size, uint8_t *room) {
    ssize_t got = offset > INT64_MAX ? 0 : pread(fd, room, NT_MIN(size, PIECE_SIZE), (off_t)offset);

    return (nt_span){room, got > 0 ? (size_t)got : 0};
}

/*
 * The host takes the file that an option names, or that beside the assembly or else beside itself.
 */
static bool name_config(int proc_fd, char path[PATH_MAX]) {
    NT_CLEANUP(nt_buf_deinit) nt_buf arguments = {0};
    char program[PATH_MAX];
    ssize_t size = readlinkat(proc_fd, "exe", program, sizeof(program));
    nt_span stem = {(const uint8_t *)program, size > 0 ? (size_t)size : 0};

    if (nt_span_ends_with(stem, PROC_DELETED))
        stem.size -= strlen(PROC_DELETED);
    if (nt_span_ends_with(stem, "/dotnet") && proc_read(proc_fd, "cmdline", &arguments) == 0) {
        nt_cursor rest = nt_cursor_over(arguments.data, arguments.size);

        do {
            stem = nt_cursor_until(&rest, '\0');
            if (nt_span_is(stem, "--runtimeconfig") && nt_cursor_left(&rest))
                return snprintf(path, PATH_MAX, "%s", (const char *)rest.at) < PATH_MAX;
        } while (!nt_span_ends_with(stem, ".dll") && nt_cursor_left(&rest));
        if (!nt_span_ends_with(stem, ".dll"))
            return false;
        stem.size -= strlen(".dll");
    }
    return snprintf(path, PATH_MAX, "%.*s" CONFIG_SUFFIX, (int)stem.size, (const char *)stem.data) <
           PATH_MAX;
}

static int open_config(int proc_fd) {
    char path[PATH_MAX];
    NT_CLEANUP(nt_file_close)
    int path_fd = name_config(proc_fd, path) ? proc_open_path(proc_fd, path) : -1;
    struct stat status;

    /*
     * The process chose the path. Devices, and the kernel's files that a read drains, have no size.
     */
    if (path_fd < 0 || fstat(path_fd, &status) < 0 || !S_ISREG(status.st_mode) || !status.st_size)
        return -ENOENT;
    return proc_reopen(path_fd);
}

static int open_program(int proc_fd) {
    return openat(proc_fd, "exe", O_RDONLY | O_NONBLOCK | O_CLOEXEC);
}

unsigned build_options_read(int proc_fd) {
    NT_CLEANUP(nt_file_close) int fd = open_program(proc_fd);
    struct stat status;
    uint8_t *room = fd >= 0 && fstat(fd, &status) == 0 ? malloc(PIECE_SIZE) : NULL;
    uint64_t offset = 0;
    uint64_t size = PIECE_SIZE;
    unsigned options = 0;

    if (!room)
        return 0;

    nt_span tail =
        read_piece(fd, NT_MAX((uint64_t)status.st_size, PIECE_SIZE) - PIECE_SIZE, PIECE_SIZE, room);
    if (find(tail, NATIVE_AOT_SECTION, sizeof(NATIVE_AOT_SECTION))) {
        options = BUILD_NATIVE_AOT;
    } else {
        if (!build_options_find_bundled_config(tail, &offset, &size)) {
            close(fd);
            fd = open_config(proc_fd);
        }

        nt_span config = fd >= 0 ? read_piece(fd, offset, size, room) : (nt_span){0};
        if (build_options_disable_event_source(config))
            options |= BUILD_NO_EVENT_SOURCE;
        if (find(config, ASP_NET_FRAMEWORK, strlen(ASP_NET_FRAMEWORK)))
            options |= BUILD_ASP_NET;
    }
    free(room);
    return options;
}

bool build_options_have_diagnostics(int proc_fd) {
    /* The runtime adds the last hyphen of a socket's prefix when it makes the name. */
    const size_t text_size = strlen(IPC_SOCKET_PREFIX) - 1;
    NT_CLEANUP(nt_file_close) int fd = open_program(proc_fd);
    uint8_t *room = fd >= 0 ? malloc(PIECE_SIZE) : NULL;
    bool found = !room;
    nt_span piece = {.size = PIECE_SIZE};

    /* The pieces overlap, so that the text cannot lie between two. */
    for (uint64_t at = 0; !found && piece.size == PIECE_SIZE && at < PROGRAM_SEARCHED_MAX;
         at += PIECE_SIZE - text_size) {
        piece = read_piece(fd, at, PIECE_SIZE, room);
        found = find(piece, IPC_SOCKET_PREFIX, text_size);
    }
    free(room);
    return found;
}
