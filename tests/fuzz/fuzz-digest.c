/*
 * The digest of a trace, without the header of its file. One that is taken must give an explanation
 * that can be printed, also when it comes twice. The same bytes are tried as a digest's file too.
 */
#include <stdio.h>

#include "lib/explain/explain.h"
#include "lib/store/digest-file.h"
#include "tests/fuzz/fuzz.h"

#define STEM "web-20260101T000000Z-000001"

static void load_as_file(nt_span input) {
    static const char *const names[] = {STEM ".nettrace", STEM ".digest", NULL};
    NT_CLEANUP(nt_buf_deinit) nt_buf digest = {0};
    char path[64 + sizeof(STEM)];

    fuzz_file(input);
    snprintf(path, sizeof(path), "/proc/self/fd/%d/%s", fuzz_folder(names), names[0]);

    int r = nt_digest_file_load(path, &digest);
    REQUIRE(r == -EBADMSG || r == -ESTALE);
}

FUZZ(digest) {
    nt_explain *explain = nt_explain_new((nt_interval){INT64_MIN, INT64_MAX}, false);
    const nt_selection all = {0};
    nt_explanation explanation;
    const bool *chosen;

    load_as_file(input);
    REQUIRE(explain);

    int r = nt_explain_add_digest(explain, input, &all, NULL);
    REQUIRE(r == 0 || r == -EBADMSG || r == -ESTALE);
    REQUIRE(nt_explain_add_digest(explain, input, &all, NULL) == r);
    REQUIRE(nt_explain_choose(explain, &chosen) == 0);
    REQUIRE(nt_explain_finish(explain, false, &explanation) == 0);
    REQUIRE(r == 0 || !explanation.processes);
    fuzz_require_explanation(&explanation, SIZE_MAX);
    nt_explanation_deinit(&explanation);
    nt_explain_free(explain);
}
