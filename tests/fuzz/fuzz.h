/*
 * Fuzz targets. Like a unit test, a target registers itself:
 *
 *     FUZZ(providers) { REQUIRE(parse(input) != -ENOMEM); }
 *
 * Its seeds and regression inputs are the files in corpus/NAME/. `scripts/fuzz` runs it under
 * libFuzzer, and `make check` replays those files. It fails by crashing.
 */
#pragma once

#include "lib/base/buf.h"
#include "lib/base/error.h"
#include "lib/explain/incident.h"

typedef struct fuzz_target {
    const char *name;
    void (*run)(nt_span input);
    const struct fuzz_target *next;
} fuzz_target;

extern const fuzz_target *fuzz_targets;

#define FUZZ(name)                                                                                 \
    static void fuzz_##name(nt_span input);                                                        \
    __attribute__((constructor)) static void register_##name(void) {                               \
        static fuzz_target target;                                                                 \
        target = (fuzz_target){#name, fuzz_##name, fuzz_targets};                                  \
        fuzz_targets = &target;                                                                    \
    }                                                                                              \
    static void fuzz_##name(nt_span input)

#define REQUIRE(condition) ((condition) ? (void)0 : fuzz_fail(__FILE__, __LINE__, #condition))

/* For a call that fills in `error`. */
#define REQUIRE_OK(call, error)                                                                    \
    ((call) >= 0 ? (void)0 : fuzz_fail(__FILE__, __LINE__, (error)->message))

_Noreturn void fuzz_fail(const char *file, int line, const char *message);

/* The path of a file in memory that holds `contents` until the next call. */
char *fuzz_file(nt_span contents);

/* A folder in which each of `names`, which ends with NULL and never changes, is that file.
 * A name that ends in a slash is the folder itself. Call fuzz_file() first. */
int fuzz_folder(const char *const *names);

/* Up to its first zero byte, in an allocation of just that size, to free(). */
char *fuzz_text(nt_span bytes);

/* Requires valid UTF-8 with no control character, other than the ends of lines if `lines`. */
void fuzz_require_printable(nt_span text, bool lines);

/* Requires one JSON value, in valid UTF-8. */
void fuzz_require_json(nt_span text);

/* Requires that of each line, and that the last is whole. Returns how many there are. */
size_t fuzz_require_json_lines(nt_span text);

/* Requires that its first `limit` incidents come out as printable text, and as JSON. */
void fuzz_require_explanation(const nt_explanation *explanation, size_t limit);
