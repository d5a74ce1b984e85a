/* A v6 metadata row with its size, then a payload: all that reads a payload must survive it. */
#include "lib/decode/layout.h"
#include "lib/decode/null-strings.h"
#include "lib/decode/redact.h"
#include "lib/decode/render.h"
#include "lib/merge/recorder-event.h"
#include "lib/nettrace/metadata-codec.h"
#include "lib/runtime/symbols.h"
#include "tests/fuzz/fuzz.h"

static void render(const nt_metadata *metadata, nt_span payload) {
    NT_CLEANUP(nt_buf_deinit) nt_buf out = {0};
    nt_fields fields = nt_layout_of(metadata).fields;

    nt_render_text(&out, fields, payload);
    fuzz_require_printable(nt_buf_span(&out), false);
    nt_buf_clear(&out);
    nt_render_json(&out, fields, payload);
    fuzz_require_printable(nt_buf_span(&out), false);
    fuzz_require_json(nt_buf_span(&out));
}

static void redact(const nt_metadata *metadata, nt_span payload) {
    NT_CLEANUP(nt_buf_deinit) nt_buf out = {0};

    if (!nt_redact_applies(metadata))
        return;
    nt_redact(&out, metadata, payload);
    render(metadata, nt_buf_span(&out));
}

static void interpret(const nt_metadata *metadata, nt_span payload) {
    NT_CLEANUP(nt_name_pool_deinit) nt_name_pool pool = {0};
    NT_CLEANUP(nt_symbols_clear) nt_symbols symbols;
    NT_CLEANUP(nt_buf_deinit) nt_buf out = {0};
    nt_recorder_event event;

    nt_symbols_init(&symbols, &pool);
    REQUIRE(nt_symbols_apply(&symbols, metadata, payload) == 0);
    REQUIRE(nt_recorder_event_read(metadata, payload, &out, &event) >= 0);
    nt_buf_clear(&out);
    if (nt_null_strings_restore(metadata, payload, &out) > 0)
        render(metadata, nt_buf_span(&out));
    nt_buf_clear(&out);
    if (nt_layout_widen(metadata, payload, &out) > 0)
        render(metadata, nt_buf_span(&out));
}

FUZZ(payload) {
    nt_cursor cursor = nt_cursor_over(input.data, input.size);
    nt_cursor row = nt_cursor_child(&cursor, nt_cursor_u16(&cursor));
    nt_span payload = nt_cursor_take(&cursor, nt_cursor_left(&cursor));
    nt_metadata *metadata;
    uint32_t id;

    if (nt_metadata_read(row, true, &id, &metadata) < 0)
        return;
    nt_metadata_settle(metadata, payload);
    render(metadata, payload);
    redact(metadata, payload);
    interpret(metadata, payload);
    nt_metadata_unref(metadata);
}
