/* Any bytes as the shipper's receipts, as the name of a file in the spool, and as a cursor file. */
#include "lib/store/position.h"
#include "lib/store/receipts.h"
#include "tests/fuzz/fuzz.h"

static void read_receipts(nt_span input) {
    NT_CLEANUP(nt_receipts_deinit) nt_receipts receipts = {0};
    NT_CLEANUP(nt_receipts_deinit) nt_receipts again = {0};
    NT_CLEANUP(nt_buf_deinit) nt_buf text = {0};
    nt_error error = {""};

    if (nt_receipts_parse(&receipts, input, &error) < 0) {
        REQUIRE(*error.message && !receipts.stems.count);
        return;
    }
    fuzz_require_printable(nt_span_of(receipts.status.last_error), false);
    nt_receipts_format(&receipts, &text);
    REQUIRE_OK(nt_receipts_parse(&again, nt_buf_span(&text), &error), &error);
    REQUIRE(memcmp(&again.status, &receipts.status, offsetof(nt_ship_status, last_error)) == 0);
    REQUIRE(strcmp(again.status.last_error, receipts.status.last_error) == 0);
    REQUIRE(again.target == receipts.target && again.stems.count == receipts.stems.count);
    for (size_t i = 0; i < receipts.stems.count; i++)
        REQUIRE(nt_receipts_held(&again, &receipts.stems.items[i].stem) ==
                receipts.stems.items[i].parts);
}

/* Only what the daemon could have written is a name, and any host's name makes one. */
static void read_name(const char *text) {
    char name[NT_SPOOL_NAME_SIZE];
    char key[NT_SPOOL_KEY_SIZE];
    nt_spool_kind kind;
    nt_stem stem;

    if (nt_spool_parse(text, &stem, &kind)) {
        REQUIRE(strcmp(nt_spool_name(&stem, kind, name), text) == 0 && !strchr(text, '/'));
        nt_spool_key(&stem, NT_SPOOL_SUMMARY, "0123456789abcdef0123456789abcdef", key);
        REQUIRE(strlen(key) < sizeof(key) - 1);
    }

    nt_stem made = nt_stem_make(text, INT64_MAX, UINT64_MAX);
    REQUIRE(nt_spool_parse(nt_spool_name(&made, NT_SPOOL_PART, name), &stem, &kind));
    REQUIRE(nt_stem_compare(&stem, &made) == 0 && kind == NT_SPOOL_PART);
}

FUZZ(spool) {
    char *text = fuzz_text(input);
    nt_position position;
    nt_error error;
    int r = nt_position_load(&position, fuzz_file(input), &error);

    REQUIRE(r == 0 || r == -EBADMSG);
    read_receipts(input);
    read_name(text);
    free(text);
}
