/*
 * The options of an application's build that decide its events, which no runtime reports. They are
 * found by searching a few pieces of its files for fixed texts, in bounded memory, and only the
 * answer leaves. Reading can block for ever.
 *
 * The files are read as they are when the process is found. Nothing is known of a process whose
 * runtimeconfig.json is not where its command line says.
 */
#pragma once

#include "daemon/connector/protocol.h"

/* Returns a set of `enum build_option`. An option that cannot be seen is left out. */
unsigned build_options_read(int proc_fd);

/* Whether a NativeAOT program has the code that makes a diagnostics socket. It reads all of it. */
bool build_options_have_diagnostics(int proc_fd);

/* Whether the text of a runtimeconfig.json turns EventSource off. */
bool build_options_disable_event_source(nt_span config);

/* Looks in the end of a single-file application for where its runtimeconfig.json lies. */
bool build_options_find_bundled_config(nt_span tail, uint64_t *offset, uint64_t *size);
