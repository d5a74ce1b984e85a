/*
 * What the main process and the inspector say to each other. The inspector parses whatever an
 * application keeps in its memory, so the main process trusts nothing that comes back. A message's
 * process_number is that of a naming, which is never reused. Nothing here does I/O.
 *
 *     MESSAGE_OPEN      the runtime's version        MESSAGE_OPENED
 *     (MESSAGE_INSPECT, through the connector)       MESSAGE_MAPPED     mapped, then wanted files
 *     MESSAGE_LOOK_UP   look_up, then addresses      MESSAGE_NAMES..., MESSAGE_LOOKED_UP
 *     MESSAGE_SCAN      one byte                     MESSAGE_NAMES..., MESSAGE_SCANNED  scanned
 *     MESSAGE_LOCATE    methods                      MESSAGE_NAMES..., MESSAGE_LOCATED
 *     MESSAGE_IDENTIFY  the entry assembly's name    MESSAGE_IDENTIFIED its version, or nothing
 *     MESSAGE_CLOSE
 *     (a CPU sample, in code that the map lacks)     MESSAGE_WANT_MAP
 *     MESSAGE_DRAIN                                  MESSAGE_SAMPLES..., MESSAGE_DRAINED
 *
 * Addresses are an array of uint64_t. Each method is an nt_location_key, and as a string the name
 * of its assembly's file without the extension. A scan's byte says whether to begin anew, and each
 * MESSAGE_SCAN gets one slice. MESSAGE_SERVING comes before the inspector turns to another naming,
 * or to none, so that a crash has a culprit.
 *
 * CPU samples go by pids, so the request of a MESSAGE_OPEN is the process's. MESSAGE_DRAIN is about
 * all processes, and MESSAGE_SAMPLES also comes unasked, when a ring is filling up.
 */
#pragma once

#include "daemon/connector/protocol.h"
#include "lib/native/library.h"
#include "lib/native/sample.h"

#define VERSION_SIZE_MAX 63
#define LOOK_UP_ADDRESSES_MAX 512
#define LOCATE_METHODS_MAX 200
#define LOCATE_NAME_MAX 255

/* The version of the module events in MESSAGE_NAMES. */
#define NAMES_MODULE_VERSION 2

/* Whether a process's JIT-compiled code can be named, or why not. */
enum memory_state {
    MEMORY_READABLE,
    MEMORY_UNTESTED, /* It seems so, but this version is new to us. */
    MEMORY_DENIED,
    MEMORY_OLD_RUNTIME,
    MEMORY_UNKNOWN_BUILD,
    MEMORY_STATES,
};

/* A wanted_file follows it for each file that the inspector lacks. */
struct mapped_answer {
    uint32_t state; /* a memory_state */
    uint32_t files; /* how many of its files can be had */
    uint64_t build; /* A hash of the runtime's build and the user, or zero. */
};

struct look_up {
    uint32_t compiled; /* whether to read the runtime's structures, as well as images */
    uint32_t modules;  /* This many of the addresses, the first, are ModuleIDs to describe. */
    uint32_t mapped;   /* This many, modules included, are older than the map. */
};

struct scanned {
    uint32_t more; /* whether another slice is to be had */
    uint32_t found;
    uint32_t skipped;
};

/* MESSAGE_NAMES is a row of these: one byte, and the payload of an event with its length. */
enum record_kind {
    RECORD_IMAGE, /* A module of precompiled code, under an id of our own. */
    RECORD_PRECOMPILED,
    RECORD_MODULE, /* This and the next two rely on the layout of the runtime. */
    RECORD_COMPILED,
    RECORD_UNLOADABLE, /* Compiled, and another method may take its place. */
    RECORD_LOCATION,
    RECORD_NO_PDB, /* The payload is the signature of a PDB that cannot be had. */
    RECORD_NATIVE, /* A function of a library or of the kernel: see native_encode(). */
    RECORD_KINDS,
};

void record_encode(nt_buf *out, enum record_kind kind, nt_span payload);

/* Returns false at the end, and then the cursor has failed if the rest made no sense. */
bool record_next(nt_cursor *cursor, enum record_kind *kind, nt_span *payload);

void native_encode(nt_buf *out, const nt_native_function *function, nt_span name);

/* The spans are borrowed from `payload`. */
bool native_decode(nt_span payload, nt_native_function *function, nt_span *name);

/* MESSAGE_SAMPLES is a row of these, each followed by its addresses with their length. */
struct sample_head {
    int64_t time;
    uint32_t pid, tid;
    uint32_t milliseconds; /* The CPU time that it stands for, or zero if this tells of a loss. */
    uint32_t lost;         /* A ring had no room for this many, before a sample of this process. */
};

void sample_encode(nt_buf *out, const struct sample_head *head, nt_span frames);

/* As record_next(). `frames` has up to NT_SAMPLE_FRAMES_MAX addresses, and is not aligned. */
bool sample_next(nt_cursor *cursor, struct sample_head *head, nt_span *frames);
