/*
 * Any messages to and from the inspector, among honest ones about a made-up process. The first byte
 * picks the runtime. Each step after it is a byte, a size in two bytes, and that many bytes.
 */
#include <unistd.h>

#include "lib/base/text.h"
#include "lib/decode/ids.h"
#include "os/now.h"
#include "tests/fuzz/fuzz.h"
#include "tests/unit/daemon/names/rig.h"

#define STEPS_MAX 64

enum step {
    STEP_ANSWER,  /* a message, as from the inspector */
    STEP_REQUEST, /* a message, as from the main process */
    STEP_SUPPLY,  /* a message, as from the connector; with the image if its request is odd */
    STEP_ADDRESS,
    STEP_LOAD,
    STEP_UNLOAD,
    STEP_TICK,
    STEP_STALL, /* or go on */
    STEP_RESCAN,
    STEP_RESTART,
    STEP_EXIT,
    STEPS,
};

/* The connector takes a file's size from the kernel, and the inspector maps that much. */
static int descriptor_for(const struct rig *rig, const struct message *message) {
    struct supplied_file file;

    if (message->request % 2 == 0 || message->type == MESSAGE_SUPPLY_RING ||
        (supplied_file_decode(message->body, &file) && file.numbers.id.size > rig->image_id.size))
        return -1;
    return dup(rig->image_fd);
}

static void take_step(struct rig *rig, enum step step, nt_span bytes) {
    nt_cursor cursor = nt_cursor_over(bytes.data, bytes.size);
    struct message message;

    if (step <= STEP_SUPPLY && message_decode(bytes, &message) < 0)
        return;
    if (step == STEP_ANSWER) {
        rig_answer(rig, &message);
    } else if (step == STEP_REQUEST) {
        inspector_take_request(&rig->inspector, &message, -1, now());
    } else if (step == STEP_SUPPLY) {
        inspector_take_supply(&rig->inspector, &message, descriptor_for(rig, &message), now());
    } else if (step == STEP_ADDRESS) {
        rig_see_address(rig, nt_cursor_u64(&cursor));
    } else if (step == STEP_LOAD || step == STEP_UNLOAD) {
        rig_see_event(rig,
                      step == STEP_LOAD ? NT_CLR_METHOD_LOAD_VERBOSE : NT_CLR_METHOD_UNLOAD_VERBOSE,
                      bytes);
    } else if (step == STEP_TICK) {
        naming_see_watermark(rig->namings[0], now());
        rig_tick(rig);
    } else if (step == STEP_STALL) {
        rig->inspector_stalls = !rig->inspector_stalls;
    } else if (step == STEP_RESCAN) {
        naming_rescan(rig->namings[0]);
    } else if (step == STEP_RESTART) {
        rig_restart(rig);
    } else {
        naming_exited(rig->namings[0]);
    }
}

static void check_table(const nt_method_table *table) {
    uint64_t end = 0;

    for (const nt_method *method = NULL; (method = nt_method_table_next(table, method));) {
        NT_CLEANUP(nt_buf_deinit) nt_buf name = {0};
        NT_CLEANUP(nt_buf_deinit) nt_buf clean = {0};

        REQUIRE(method->size && method->start >= end);
        end = method->start + method->size;
        nt_method_name_format(&name, method->name);
        nt_text_clean(&clean, nt_buf_span(&name));
        REQUIRE(nt_span_equal(nt_buf_span(&name), nt_buf_span(&clean)));
    }
}

FUZZ(inspector) {
    nt_cursor cursor = nt_cursor_over(input.data, input.size);
    NT_CLEANUP(rig_free) struct rig *rig = rig_new(nt_cursor_u8(&cursor) % 2 ? 12 : 8);
    struct naming *naming = rig_attach(rig, 0);

    for (size_t i = 0; i < STEPS_MAX && nt_cursor_left(&cursor); i++) {
        enum step step = nt_cursor_u8(&cursor) % STEPS;
        size_t size = nt_cursor_u16(&cursor);

        take_step(rig, step, nt_cursor_take(&cursor, NT_MIN(size, nt_cursor_left(&cursor))));
    }

    struct naming_status status = naming_status(naming);
    REQUIRE(status.reach <= NAMING_MEMORY || (status.cause && status.reason && status.advice));
    REQUIRE(naming_tick(naming, now() + NT_MINUTE) == INT64_MAX);
    check_table(&rig->processes[0]->symbols.methods);
}
