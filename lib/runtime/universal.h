/*
 * The events of the providers Universal.Events and Universal.System: the kernel's CPU samples, and
 * the mappings and symbols that name native code. `dotnet-trace collect-linux` writes them too.
 *
 * A sample is a record on the sampled thread, whose metadata has NT_PROVIDER_UNIVERSAL_CPU. Its
 * stack has the innermost frame first, so the kernel's lead. One that does not reach its thread's
 * first frame ends in NT_ADDRESS_CUT. Its names are in its process's nt_symbols (symbols.h).
 */
#pragma once

#include "lib/nettrace/metadata.h"
#include "lib/runtime/mappings.h"

/* Returns the metadata of the samples that we write, or NULL when out of memory. */
nt_metadata *nt_cpu_sample_metadata(void);

/* Appends the payload of such a sample, which stands for this much CPU time. */
void nt_cpu_sample_write(nt_buf *out, uint32_t milliseconds);

/*
 * Returns the CPU time that a sample stands for, whoever wrote it, in nanoseconds. It is 0 if the
 * payload is malformed, and at most a minute.
 */
int64_t nt_cpu_sample_time(const nt_metadata *metadata, nt_span payload);

/* Returns the metadata for writing an event of Universal.System, or NULL when out of memory. */
nt_metadata *nt_universal_metadata(uint32_t event_id);

/* Appends a mapping's symbol metadata, for an ELF file with this build id in hexadecimal. */
void nt_mapping_put_elf_metadata(nt_buf *out, const char *build_id);

/*
 * Appends a ProcessMapping payload as the merger passes it on, which is with the two strings of its
 * ProcessMappingMetadata at the end. `described` has the stream's events of that kind by their ids,
 * as nt_mapping_metadata_keep() stores them. Returns false and appends nothing if it is malformed.
 */
bool nt_mapping_event_complete(nt_buf *out, nt_span payload, const nt_dict *described);
int nt_mapping_metadata_keep(nt_dict *described, nt_span payload);

/* Reads a completed payload. The mapping's texts are in `texts`. -EBADMSG or -ENOMEM. */
int nt_mapping_event_read(nt_span payload, nt_buf *texts, nt_mapping *mapping);

/* `metadata_id` is that of an earlier ProcessMappingMetadata event, or 0 for none. */
void nt_mapping_event_write(nt_buf *out, const nt_mapping *mapping, uint64_t metadata_id);
void nt_mapping_metadata_write(nt_buf *out, uint64_t id, const char *symbols, const char *version);

typedef struct nt_symbol_event {
    uint64_t id;
    uint64_t mapping_id;
    uint64_t start;
    uint32_t size; /* Some writers' symbols come out a byte too long. */
    nt_span name;
} nt_symbol_event;

/* The name is in the payload, and has not been cleaned. Returns false if it is malformed. */
bool nt_symbol_event_read(nt_span payload, nt_symbol_event *symbol);
void nt_symbol_event_write(nt_buf *out, const nt_symbol_event *symbol);

/*
 * Takes apart a managed method's name as a perf map has it, such as
 * "instance void [Shop] Shop.Cart::Add(int32)[OptimizedTier1]". The results lie within `name`.
 */
typedef struct nt_perf_map_name {
    nt_span result; /* "instance void" */
    nt_span assembly;
    nt_span type;
    nt_span method;
    nt_span parameters; /* "(int32)" */
} nt_perf_map_name;

/* Returns false for any other name. */
bool nt_perf_map_name_read(nt_span name, nt_perf_map_name *parts);

/*
 * Returns the kernel's name for the process, from ExistingProcess or ProcessCreate. It may be
 * empty.
 */
nt_span nt_process_event_name(nt_span payload);
