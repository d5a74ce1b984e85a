#include "tests/fuzz/fuzz.h"

#include <fcntl.h>
#include <jansson.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

const fuzz_target *fuzz_targets;

static char file_path[32];

void fuzz_fail(const char *file, int line, const char *message) {
    fprintf(stderr, "%s:%d: %s\n", file, line, message);
    abort();
}

char *fuzz_file(nt_span contents) {
    static int fd = -1;

    if (fd < 0)
        fd = memfd_create("input", MFD_CLOEXEC);
    REQUIRE(ftruncate(fd, (off_t)contents.size) == 0);
    REQUIRE(pwrite(fd, contents.data, contents.size, 0) == (ssize_t)contents.size);
    snprintf(file_path, sizeof(file_path), "/proc/self/fd/%d", fd);
    return file_path;
}

static struct {
    nt_buf path;
    int fd;
    const char *const *names;
} folder;

static const char *without_slash(const char *name) {
    static char plain[64];

    snprintf(plain, sizeof(plain), "%.*s", (int)strcspn(name, "/"), name);
    return plain;
}

static void remove_folder(void) {
    for (const char *const *name = folder.names; *name; name++)
        unlinkat(folder.fd, without_slash(*name), 0);
    rmdir(nt_buf_text(&folder.path));
    close(folder.fd);
    nt_buf_deinit(&folder.path);
}

int fuzz_folder(const char *const *names) {
    if (folder.names == names)
        return folder.fd;
    if (folder.names)
        remove_folder();
    else
        atexit(remove_folder);
    nt_buf_printf(&folder.path, "%s/nettraced-fuzz-XXXXXX", getenv("TMPDIR") ?: "/tmp");
    REQUIRE(*nt_buf_text(&folder.path) && mkdtemp((char *)folder.path.data));
    folder.fd = open(nt_buf_text(&folder.path), O_DIRECTORY | O_CLOEXEC);
    folder.names = names;
    for (; *names; names++)
        REQUIRE(symlinkat(strchr(*names, '/') ? "." : file_path, folder.fd,
                          without_slash(*names)) == 0);
    return folder.fd;
}

char *fuzz_text(nt_span bytes) {
    char *text = strndup(bytes.size ? (const char *)bytes.data : "", bytes.size);

    REQUIRE(text);
    return text;
}

void fuzz_require_printable(nt_span text, bool lines) {
    json_t *string = json_stringn(text.size ? (const char *)text.data : "", text.size);

    REQUIRE(string);
    json_decref(string);
    for (size_t i = 0; i < text.size; i++) {
        uint8_t byte = text.data[i];

        REQUIRE((byte >= ' ' || (lines && byte == '\n')) && byte != 0x7f);
        REQUIRE(byte != 0xc2 || text.data[i + 1] >= 0xa0); /* U+0080 to U+009F */
    }
}

void fuzz_require_json(nt_span text) {
    json_error_t error;
    json_t *value = json_loadb((const char *)text.data, text.size,
                               JSON_DECODE_ANY | JSON_DECODE_INT_AS_REAL | JSON_ALLOW_NUL, &error);

    if (!value)
        fuzz_fail(__FILE__, __LINE__, error.text);
    json_decref(value);
}

size_t fuzz_require_json_lines(nt_span text) {
    nt_cursor cursor = nt_cursor_over(text.data, text.size);
    size_t count = 0;

    for (; nt_cursor_left(&cursor); count++) {
        const uint8_t *end = memchr(cursor.at, '\n', nt_cursor_left(&cursor));

        REQUIRE(end);
        fuzz_require_json(nt_cursor_take(&cursor, (size_t)(end + 1 - cursor.at)));
    }
    return count;
}

void fuzz_require_explanation(const nt_explanation *explanation, size_t limit) {
    NT_CLEANUP(nt_buf_deinit) nt_buf out = {0};

    nt_explanation_render_text(&out, explanation, &(nt_look){.frames = 2}, limit, "");
    fuzz_require_printable(nt_buf_span(&out), true);
    nt_buf_clear(&out);
    nt_explanation_render_json(&out, explanation, limit, "");
    fuzz_require_json(nt_buf_span(&out));
}
