#include "daemon/spool/resummary.h"

#include "daemon/base/host.h"
#include "lib/analysis/summarizer.h"
#include "lib/nettrace/format.h"
#include "lib/store/machine-id.h"
#include "lib/store/reader.h"

static void keep_warning(void *context, const char *path NT_UNUSED, const nt_error *warning) {
    *(nt_error *)context = *warning;
}

static int write_lines(nt_summarizer *summarizer, const nt_header *header, const nt_stem *stem,
                       nt_buf *out) {
    const size_t prefix = strlen(NT_KEY_LABEL_PREFIX);
    const char *machine_id = nt_header_get(header, NT_KEY_MACHINE_ID);
    nt_summary_label *labels = calloc(header->pairs.count + 1, sizeof(*labels));
    nt_summary_source source = {*stem, host_machine_id(), labels, 0};

    if (!labels)
        return -ENOMEM;
    if (machine_id && nt_machine_id_valid(machine_id))
        source.machine_id = machine_id;
    for (size_t i = 0; i < header->pairs.count; i++) {
        const nt_pair *pair = &header->pairs.items[i];

        if (strncmp(pair->key, NT_KEY_LABEL_PREFIX, prefix) == 0)
            labels[source.label_count++] = (nt_summary_label){pair->key + prefix, pair->value};
    }

    int r = nt_summarizer_write(summarizer, &source, out);
    free(labels);
    return r;
}

static int summarize(nt_reader *reader, const nt_stem *stem, nt_buf *out, nt_error *error) {
    NT_CLEANUP(nt_summarizer_deinit) nt_summarizer summarizer;
    NT_CLEANUP(nt_analysis_deinit) nt_analysis analysis;

    nt_analysis_init(&analysis, nt_reader_header(reader)->clock);
    nt_summarizer_init(&summarizer, &analysis);

    int r = nt_analysis_read(&analysis, reader, error);
    if (r < 0)
        return r;
    if (nt_reader_damaged(reader))
        return -EBADMSG;
    if (write_lines(&summarizer, nt_reader_header(reader), stem, out) < 0)
        return nt_fail_memory(error);
    return 0;
}

int resummary_make(const char *path, const nt_stem *stem, nt_buf *out, nt_error *error) {
    NT_CLEANUP(nt_strings_deinit) nt_paths paths = {0};
    const nt_reader_options options = {.warn = keep_warning, .context = error};
    nt_reader *reader = NULL;
    int r = nt_paths_add(&paths, path, error);

    if (r >= 0)
        r = nt_reader_open(&reader, &paths, &options, error);
    if (r >= 0)
        r = summarize(reader, stem, out, error);
    nt_reader_free(reader);
    return r;
}
