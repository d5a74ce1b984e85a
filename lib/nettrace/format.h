/* Wire constants of NetTrace v4, v5 and v6 as released, and the limits that we set on input. */
#pragma once

#include <stdint.h>

#include "lib/base/macros.h"

#define NT_MAGIC "Nettrace"
#define NT_V6_MAJOR 6
#define NT_V6_STREAM_HEADER_SIZE 20
#define NT_V6_BLOCK_HEADER_SIZE 4
#define NT_V6_BLOCK_SIZE_BITS 24
#define NT_V6_BLOCK_SIZE_MASK ((UINT32_C(1) << NT_V6_BLOCK_SIZE_BITS) - 1)
#define NT_V6_ROW_SIZE_MAX UINT16_MAX

/* v4 and v5 wrap their blocks in the objects of a library named FastSerialization. */
#define NT_V5_SIGNATURE "!FastSerialization.1"
#define NT_V5_TRACE_SIZE 48
#define NT_V5_TRACE_VERSION 4
#define NT_V5_BLOCK_VERSION 2
#define NT_V5_ALIGNMENT 4

enum {
    NT_V5_TAG_NULL = 1,
    NT_V5_TAG_BEGIN_OBJECT = 5,
    NT_V5_TAG_END_OBJECT = 6,
};

enum {
    NT_V5_METADATA_TAG_OPCODE = 1,
    NT_V5_METADATA_TAG_FIELDS = 2,
};

typedef enum nt_block_kind {
    NT_BLOCK_END = 0,
    NT_BLOCK_TRACE = 1,
    NT_BLOCK_EVENT = 2,
    NT_BLOCK_METADATA = 3,
    NT_BLOCK_SEQUENCE_POINT = 4,
    NT_BLOCK_STACK = 5,
    NT_BLOCK_THREAD = 6,
    NT_BLOCK_REMOVE_THREAD = 7,
    NT_BLOCK_LABEL_LIST = 8,
    NT_BLOCK_UNKNOWN = 9, /* All higher numbers are unknown too. */
} nt_block_kind;

#define NT_EVENT_BLOCK_HEADER_SIZE 20
#define NT_EVENT_BLOCK_COMPRESSED 0x1

/* The first byte of a compressed event header says which fields follow. */
enum {
    NT_HEAD_METADATA = 0x01,
    /* It covers the sequence number, the capture thread and the processor. */
    NT_HEAD_CAPTURE = 0x02,
    NT_HEAD_THREAD = 0x04,
    NT_HEAD_STACK = 0x08,
    NT_HEAD_LABELS = 0x10, /* Before v6, it announces the activity id. */
    NT_HEAD_V5_RELATED_ACTIVITY = 0x20,
    NT_HEAD_SORTED = 0x40,
    NT_HEAD_SIZE = 0x80,
};

/* In a plain header, IsSorted is the top bit of the metadata id. */
#define NT_PLAIN_SORTED UINT32_C(0x80000000)

enum {
    NT_SEQUENCE_POINT_FLUSH_THREADS = 0x1,
    NT_SEQUENCE_POINT_FLUSH_METADATA = 0x2,
};

enum {
    NT_THREAD_INFO_NAME = 1,
    NT_THREAD_INFO_PID = 2,
    NT_THREAD_INFO_TID = 3,
    NT_THREAD_INFO_KEY_VALUE = 4,
};

enum {
    NT_OPTION_OPCODE = 1,
    NT_OPTION_KEYWORDS = 3,
    NT_OPTION_MESSAGE_TEMPLATE = 4,
    NT_OPTION_DESCRIPTION = 5,
    NT_OPTION_KEY_VALUE = 6,
    NT_OPTION_PROVIDER_GUID = 7,
    NT_OPTION_LEVEL = 8,
    NT_OPTION_VERSION = 9,
};

/* We add these key-values to metadata rows. See nt_metadata_write_v6(). */
#define NT_OPTION_KEY_EVENT_ID "nettraced.event_id"
#define NT_OPTION_KEY_BOOLEANS "nettraced.booleans"
#define NT_OPTION_KEY_VALUE_UNIT "nettraced.value_unit_ns"

/* A late event has this label, whose value is its true time in ticks. */
#define NT_LABEL_KEY_ORIGINAL_TIME "original_timestamp"

enum {
    NT_LABEL_ACTIVITY = 1,
    NT_LABEL_RELATED_ACTIVITY = 2,
    NT_LABEL_TRACE_ID = 3,
    NT_LABEL_SPAN_ID = 4,
    NT_LABEL_TEXT = 5,
    NT_LABEL_NUMBER = 6,
    NT_LABEL_OPCODE = 7,
    NT_LABEL_KEYWORDS = 8,
    NT_LABEL_LEVEL = 9,
    NT_LABEL_VERSION = 10,
    NT_LABEL_LAST = 0x80,
};

#define NT_GUID_SIZE 16

/* These are the keys of the Trace block. The first three are the format's own. */
#define NT_KEY_PROCESS_ID "ProcessId"
#define NT_KEY_PROCESSORS "HardwareThreadCount"
#define NT_KEY_SAMPLING_RATE "ExpectedCPUSamplingRate"
#define NT_KEY_HOST "HostName"
#define NT_KEY_BOOT_ID "BootId"
#define NT_KEY_MACHINE_ID "MachineId"
#define NT_KEY_VERSION "NettracedVersion"
#define NT_KEY_SELECTION "Selection" /* It says which --provider and --event cut the file. */
#define NT_KEY_LABEL_PREFIX "Label."

/* The runtime's event blocks reach about 100 KB, its payloads 80 KB, and its stacks 100 frames. */
#define NT_LIMIT_BLOCK (16 * NT_MIB - 1)
#define NT_LIMIT_LIVE_EVENT_BLOCK (2 * NT_MIB) /* A block's events are queued all at once. */
#define NT_LIMIT_PAYLOAD NT_MIB
#define NT_LIMIT_FRAMES 4096
#define NT_LIMIT_NAME 4096
#define NT_LIMIT_LABEL_LIST (64 * NT_KIB)
#define NT_LIMIT_NESTING 32
#define NT_LIMIT_HEADER_PAIRS 1024
