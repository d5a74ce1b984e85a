/* Any bytes as a file to convert, into every format. */
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/trace.h"

FUZZ(export) {
    const nt_paths paths = {.items = (char *[]){fuzz_file(input)}, .count = 1};

    for (const nt_export_format *format = nt_export_formats; format->name; format++)
        trace_export(&paths, format, input.size % NT_WEIGHTS);
}
