/* Any bytes as a file to convert, into every format. */
#include "lib/export/export.h"
#include "lib/store/reader.h"
#include "tests/fuzz/fuzz.h"

#define NAME_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_"

static int keep(void *out, const char *file, nt_span bytes, nt_error *error NT_UNUSED) {
    REQUIRE(!file || (*file && !file[strspn(file, NAME_CHARACTERS)]));
    nt_buf_put_span(out, bytes);
    return nt_buf_status(out);
}

static void check(const nt_export_format *format, nt_span output) {
    if (strcmp(format->name, "nettrace-v5") == 0)
        fuzz_verify(output);
    else if (strcmp(format->name, "chromium") == 0 || strcmp(format->name, "speedscope") == 0)
        fuzz_require_json(output);
}

static void convert(const nt_paths *paths, const nt_export_format *format, nt_weight weight) {
    NT_CLEANUP(nt_buf_deinit) nt_buf output = {0};
    nt_export_options options = {.weight = weight, .write = keep, .context = &output};
    nt_reader *reader;
    nt_error error;

    if (nt_reader_open(&reader, paths, &(nt_reader_options){0}, &error) < 0)
        return;
    options.header = nt_reader_header(reader);

    nt_export *export = nt_export_new(format, &options);
    REQUIRE(export);

    int r = nt_reader_run(reader, nt_export_consumer(export), &error);
    if (r == 0)
        r = nt_export_finish(export, &error);
    if (r != -ENODATA && r != -EINVAL)
        REQUIRE_OK(r, &error);
    if (r == 0)
        check(format, nt_buf_span(&output));
    nt_export_free(export);
    nt_reader_free(reader);
}

FUZZ(export) {
    const nt_paths paths = {.items = (char *[]){fuzz_file(input)}, .count = 1};

    for (const nt_export_format *format = nt_export_formats; format->name; format++)
        convert(&paths, format, format->profile ? input.size % NT_WEIGHTS : NT_WEIGHT_DEFAULT);
}
