/* Folded stacks: a line for each, with frames from the outermost on, a space and the weight. */
#include "lib/export/folded.h"

#include <inttypes.h>

#include "lib/base/text.h"
#include "lib/export/weights.h"

#define SEPARATOR ';'

void nt_folded_put_name(nt_buf *out, const char *name) {
    size_t start = out->size;

    nt_text_printable(out, nt_span_of(name));
    for (size_t i = start; i < out->size; i++)
        if (out->data[i] == SEPARATOR)
            out->data[i] = ',';
}

static void put_line(nt_weighing *weighing, const nt_profile_entry *entry) {
    const nt_export_process *process = nt_weighing_owner(weighing, entry)->process;
    nt_buf *out = &weighing->export.out;

    nt_folded_put_name(out, process->name);
    if (process->place) {
        nt_buf_put_text(out, NT_PLACE_JOINT);
        nt_folded_put_name(out, process->place);
    }
    nt_buf_printf(out, " (%" PRIu64 ")", process->pid);
    for (size_t depth = entry->stack->count; depth-- > 0;) {
        nt_buf_put_u8(out, SEPARATOR);
        nt_folded_put_name(out,
                           nt_stacks_frame(&weighing->export.stacks, entry->stack, depth)->name);
    }
    if (*entry->label) {
        nt_buf_put_u8(out, SEPARATOR);
        nt_folded_put_name(out, entry->label);
    }
    nt_buf_printf(out, " %" PRIu64 "\n", entry->weight);
}

static int finish(nt_export *export, nt_error *error) {
    nt_weighing *weighing = (nt_weighing *)export;
    const nt_profile *profile = &weighing->profiles[export->options.weight];
    int r = nt_weighing_close(weighing, error);

    for (const nt_profile_entry *entry = NULL;
         r == 0 && (entry = nt_profile_next(profile, entry));) {
        put_line(weighing, entry);
        r = nt_export_write_if_large(export, error);
    }
    return r;
}

const nt_exporter nt_exporter_folded = {
    .size = sizeof(nt_weighing),
    .begin = nt_weighing_choose_one,
    .wanted = NT_WEIGHED_KINDS,
    .notice = nt_weighing_notice,
    .finish = finish,
    .deinit = nt_weighing_deinit,
};
