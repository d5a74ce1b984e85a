#include "tests/fuzz/fuzz.h"

#include <jansson.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "lib/nettrace/verifier.h"

const fuzz_target *fuzz_targets;

void fuzz_fail(const char *file, int line, const char *message) {
    fprintf(stderr, "%s:%d: %s\n", file, line, message);
    abort();
}

char *fuzz_file(nt_span contents) {
    static char path[32];
    static int fd = -1;

    if (fd < 0)
        fd = memfd_create("input", MFD_CLOEXEC);
    REQUIRE(ftruncate(fd, 0) == 0);
    REQUIRE(pwrite(fd, contents.data, contents.size, 0) == (ssize_t)contents.size);
    snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
    return path;
}

uint64_t fuzz_verify(nt_span trace) {
    NT_CLEANUP(nt_verifier_deinit) nt_verifier verifier;
    nt_error error;

    REQUIRE(nt_verifier_init(&verifier) == 0);
    REQUIRE_OK(nt_parser_feed(verifier.parser, trace.data, trace.size, &error), &error);
    REQUIRE_OK(nt_parser_finish(verifier.parser, &error), &error);
    REQUIRE_OK(nt_verifier_conclude(&verifier, &error), &error);
    return verifier.lost;
}

void fuzz_require_json(nt_span text) {
    json_error_t error;
    json_t *value = json_loadb((const char *)text.data, text.size,
                               JSON_DECODE_ANY | JSON_DECODE_INT_AS_REAL | JSON_ALLOW_NUL, &error);

    if (!value)
        fuzz_fail(__FILE__, __LINE__, error.text);
    json_decref(value);
}
