/* Runs every target over its committed inputs, and over cuts of them, with any compiler. */
#include <fcntl.h>
#include <glob.h>
#include <stdio.h>

#include "lib/store/file.h"
#include "tests/fuzz/fuzz.h"

#define CUTS 8

/* In a copy of the exact size, so that a sanitizer sees a read past its end. */
static void run(const fuzz_target *target, const nt_buf *contents, size_t size) {
    uint8_t *copy = malloc(NT_MAX(size, 1));

    REQUIRE(copy);
    target->run((nt_span){memcpy(copy, contents->data, size), size});
    free(copy);
}

static void replay(const fuzz_target *target, const char *path) {
    NT_CLEANUP(nt_file_close) int fd = nt_file_open(AT_FDCWD, path, 0);
    NT_CLEANUP(nt_buf_deinit) nt_buf contents = {0};

    fprintf(stderr, "%s\n", path);
    REQUIRE(fd >= 0 && nt_file_read_all(fd, NT_MIB, &contents) == 0);
    for (size_t cut = 0; cut <= CUTS; cut++)
        run(target, &contents, contents.size * cut / CUTS);
}

int main(void) {
    const char *source = getenv("srcdir"); /* from Automake */

    for (const fuzz_target *target = fuzz_targets; target; target = target->next) {
        NT_CLEANUP(nt_buf_deinit) nt_buf pattern = {0};
        glob_t inputs;

        nt_buf_printf(&pattern, "%s/tests/fuzz/corpus/%s/*", source ? source : ".", target->name);
        if (glob(nt_buf_text(&pattern), 0, NULL, &inputs) != 0) {
            fprintf(stderr, "nothing matches %s\n", nt_buf_text(&pattern));
            return 1;
        }
        for (size_t i = 0; i < inputs.gl_pathc; i++)
            replay(target, inputs.gl_pathv[i]);
        globfree(&inputs);
    }
    return 0;
}
