/* The table of formats. It lies above the exporters, which lie above export.c. */
#include "lib/export/exporter.h"

const nt_export_format nt_export_formats[] = {
    {"ctf", .folder = true, .binary = true, .exporter = &nt_exporter_ctf},
    {"heph", .binary = true, .exporter = &nt_exporter_heph},
    {"chromium", .with_context = true, .exporter = &nt_exporter_chromium},
    {"pprof", .binary = true, .profile = true, .exporter = &nt_exporter_pprof},
    {"folded", .profile = true, .exporter = &nt_exporter_folded},
    {"speedscope", .profile = true, .by_thread = true, .exporter = &nt_exporter_speedscope},
    {"nettrace-v5", .binary = true, .with_context = true, .exporter = &nt_exporter_v5},
    {0},
};

const nt_export_format *nt_export_format_find(const char *name) {
    for (const nt_export_format *format = nt_export_formats; format->name; format++)
        if (strcmp(format->name, name) == 0)
            return format;
    return NULL;
}
