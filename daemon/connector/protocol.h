/*
 * What the main process and the connector say to each other. The connector holds the privileges,
 * so it trusts nothing here: the main process can name only processes that the connector has found,
 * never a path, and can send them only what ipc_command_allowed() accepts. It names a pid only to
 * be told why that one was not found. The inspector's two sockets carry the same envelope.
 *
 * Both ends are the same binary, so there are no versions. Nothing here does I/O.
 */
#pragma once

#include "lib/base/buf.h"
#include "lib/merge/recorder-event.h"

/* The largest command and its envelope. */
#define PROTOCOL_MESSAGE_MAX (68 * NT_KIB)
#define PROTOCOL_TEXT_MAX 4096
#define PROTOCOL_THREADS_MAX 8192

enum message_type {
    /* To the connector. */
    MESSAGE_START = 1, /* begin to look for processes */
    MESSAGE_SEND,      /* body: a command for the process; answered by MESSAGE_SENT */
    MESSAGE_ASK_THREADS,
    MESSAGE_INSPECT, /* request: a naming; body: see supply.h */
    MESSAGE_ASK_USAGE,
    MESSAGE_DIAGNOSE, /* body: a pid as uint64_t, or zero for all */

    /* From the connector. */
    MESSAGE_READY,          /* the first search is done */
    MESSAGE_FOUND,          /* body: facts */
    MESSAGE_WAITING,        /* the process has come to the diagnostic port, and may be suspended */
    MESSAGE_SENT,           /* with a descriptor, or else body: a negative errno as int32_t */
    MESSAGE_THREADS,        /* body: an array of thread_ids */
    MESSAGE_INSPECT_FAILED, /* request: that naming; body: a negative errno as int32_t */
    MESSAGE_USAGE,          /* body: usage; also unasked, while the process is active */
    MESSAGE_GONE,           /* body: ending; the last word on a process, apart from MESSAGE_SENT */
    MESSAGE_DIAGNOSIS,      /* body: diagnosis */
    MESSAGE_DIAGNOSED,      /* body: one byte, whether the list is complete */

    MESSAGE_PING, /* to the connector or the inspector, which sends it back */

    /* Between the main process and the connector, about the inspector. */
    MESSAGE_INSPECTOR, /* with a socket to a new one; request: its generation; body: its pid */
    MESSAGE_REPLACE_INSPECTOR, /* request: the generation to kill */

    /* From the connector to the inspector. Their process_number is a naming's. */
    MESSAGE_SUPPLY_BEGIN, /* body: a uid as uint64_t; perhaps with a descriptor of memory */
    MESSAGE_SUPPLY_FILE,  /* body: supplied_file; perhaps with its descriptor */
    MESSAGE_SUPPLY_END,

    /* Between the main process and the inspector: see daemon/inspector/protocol.h. */
    MESSAGE_OPEN,
    MESSAGE_CLOSE,
    MESSAGE_LOOK_UP,
    MESSAGE_SCAN,
    MESSAGE_SERVING,
    MESSAGE_OPENED,
    MESSAGE_MAPPED,
    MESSAGE_NAMES,
    MESSAGE_LOOKED_UP,
    MESSAGE_SCANNED,
    MESSAGE_LOCATE,
    MESSAGE_LOCATED,

    /* From the connector to the inspector, ahead of the MESSAGE_SUPPLY_FILE that it lies beside. */
    MESSAGE_SUPPLY_PDB, /* body: file_id; with its descriptor */

    /* To the connector, and from it in one or more answers. The last has a `request` of one. */
    MESSAGE_ASK_THREAD_STATES,
    MESSAGE_THREAD_STATES, /* body: an array of thread_state */

    /* From the connector to the inspector: what may be a debug file, and /proc/kallsyms. */
    MESSAGE_SUPPLY_DEBUG, /* body: supplied_debug; perhaps with its descriptor */
    MESSAGE_SUPPLY_KERNEL,

    MESSAGE_WANT_MAP, /* See daemon/inspector/protocol.h. */

    /* About CPU samples. The first three are between the main process and the connector. */
    MESSAGE_CPU_STATUS,   /* body: cpu_status; ahead of any process, and when it changes */
    MESSAGE_SET_CPU_RATE, /* body: a cpu_rate in one byte; answered by the next */
    MESSAGE_CPU_COUNT,    /* body: cpu_count; also unasked, with a request of zero */
    MESSAGE_SUPPLY_RING,  /* to the inspector; body: its size as uint64_t; with its descriptor */
    MESSAGE_DRAIN,        /* For these three, see daemon/inspector/protocol.h. */
    MESSAGE_SAMPLES,
    MESSAGE_DRAINED,

    /* To the connector, and back unless the thread has ended. The answer repeats the request. */
    MESSAGE_ASK_THREAD_NAME, /* body: the thread's id on the host as uint32_t */
    MESSAGE_THREAD_NAME,     /* body: the name */

    /* About a process's standard error. The last three come only after its MESSAGE_GONE. */
    MESSAGE_STDERR_PLACE,   /* from the connector, whenever it changes; body: stderr_place */
    MESSAGE_READ_STDERR,    /* to the connector; request: one for the long tail, else zero */
    MESSAGE_STDERR_TAIL,    /* the answer, with the bytes in a memfd; body: stderr_tail */
    MESSAGE_RELEASE_STDERR, /* to the connector */

    MESSAGE_IDENTIFY, /* For these two, see daemon/inspector/protocol.h. */
    MESSAGE_IDENTIFIED,

    MESSAGE_ASK_CONTAINER, /* to the connector */
    MESSAGE_CONTAINER,     /* the answer, with an nt_container_copy in a memfd unless it failed */

    MESSAGE_TYPES,
};

struct message {
    enum message_type type;
    uint64_t process_number; /* the connector's number for a process; never reused */
    uint64_t request;        /* pairs answers with their MESSAGE_SEND or MESSAGE_DIAGNOSE */
    nt_span body;
};

enum fact_text {
    FACT_COMMAND_LINE,
    FACT_PROFILE, /* the value of CONF_PROFILE_VARIABLE */
    FACT_TEXTS,
};

enum build_option {
    BUILD_NATIVE_AOT = 1 << 0,
    BUILD_NO_EVENT_SOURCE = 1 << 1,
    BUILD_ASP_NET = 1 << 2,
};

/* Whether the kernel's log can tell which process was killed for lack of memory. */
enum kernel_log_access {
    KERNEL_LOG_READABLE,
    KERNEL_LOG_DENIED,
    KERNEL_LOG_OTHER_PIDS, /* It has the host's pids, and we are in another PID namespace. */
    KERNEL_LOG_ACCESSES,
};

/* What the system, rather than the process itself, says about a process. */
struct facts {
    struct facts_numbers {
        uint64_t pid;         /* zero if it lives in a PID namespace that we cannot see into */
        uint64_t local_pid;   /* in its own PID namespace, if that is not ours; else zero */
        uint64_t start_time;  /* in clock ticks since boot */
        int64_t started;      /* the same, on our timeline; if unseen, when it was found */
        int64_t clock_offset; /* how far its monotonic clock is ahead of ours */
        uint64_t memory_room; /* free on the host and under its cgroup's limits; or UINT64_MAX */
        uint64_t uid;
        uint32_t build_options;
        uint32_t has_monitor;   /* It is in a container, which MESSAGE_ASK_CONTAINER describes. */
        uint32_t cgroup_hidden; /* It is nonzero if no mount of ours has its cgroup. */
        uint32_t kernel_log;    /* This is a kernel_log_access. */
    } numbers;
    char *texts[FACT_TEXTS]; /* owned; NULL if unknown */
    nt_process_labels labels;
};

struct thread_ids {
    uint32_t local;
    uint32_t host;
};

enum thread_activity {
    THREAD_RUNNING,
    THREAD_BLOCKED,
    THREAD_IN_IO,
    THREAD_STOPPED,
    THREAD_FROZEN,
    THREAD_ACTIVITIES,
};

#define THREAD_NO_CALL (-1) /* It waits outside any system call, as for a page fault. */
#define THREAD_UNKNOWN_CALL (-2)

struct thread_state {
    struct thread_ids ids;
    uint32_t activity;
    int32_t system_call;
    char name[32]; /* The texts need not be terminated. */
    char wait_channel[48];
};

/* A cgroup's name, without its path, is cut to this. Its reader must terminate it. */
#define GROUP_NAME_SIZE 128

/* This is a cgroup above a process's own, and its limit. It is all zero for the process's own. */
struct throttler {
    int64_t limit;
    char group[GROUP_NAME_SIZE];
};

struct usage {
    int64_t time; /* when the memory was read */
    int64_t cpu;
    int64_t rss, peak_rss, file_rss;
    int64_t throttled; /* -1, as the next, if the cgroup does not tell */
    int64_t throttled_periods;
    struct throttler throttled_by; /* That is where it was last throttled. */
    uint64_t memory_room;          /* as in the facts, but as of the last question */
    uint64_t asked;                /* It is nonzero in an answer. */
    int64_t earlier_time; /* When the CPU time was looked at before, at most a round ago. */
    int64_t earlier_cpu;
    int64_t io_for;        /* One thread has been in I/O at every look for this long. */
    int64_t stopped_since; /* It has been stopped or frozen since then. Zero if it is not. */
    uint64_t stopped_by;   /* This is then THREAD_STOPPED or THREAD_FROZEN. */
    nt_resources resources;
};

struct ending {
    int32_t status; /* as from waitpid(), or -1 if unknown */
    struct oom_ending {
        uint32_t kill;    /* This is an nt_oom_kill. */
        uint32_t by_host; /* The host is known to have run out of memory. */
        int64_t kills;    /* Its cgroup has counted so many of late. */
        int64_t limit;    /* This was reached. It is zero if the kernel did not say. */
        /* This group above its own has that limit, or has counted the kill that may be its own. */
        char group[GROUP_NAME_SIZE];
    } oom;
    struct usage usage; /* the last that could be read; its time is zero if none was asked for */
};

/* Whether such a status, which must be known, is that of a crash. */
bool ending_is_crash(int status);

/* Where a process's standard error goes. From STDERR_FILE on, the connector can read it back. */
enum stderr_kind {
    STDERR_UNSEEN,
    STDERR_DENIED,
    STDERR_CLOSED,
    STDERR_UNPROVEN, /* The kernel is too old to show that the process can write to the file. */
    STDERR_NULL,
    STDERR_TERMINAL,
    STDERR_DEVICE,
    STDERR_PIPE,
    STDERR_CONTAINER, /* A container's monitor takes it, and its log is unknown. */
    STDERR_FILE,
    STDERR_JOURNAL, /* Any socket is taken for the journal's. */
    STDERR_CONTAINER_JOURNAL,
    STDERR_DOCKER_FILE,
    STDERR_CRI_FILE,
    STDERR_KINDS,
};

#define STDERR_PATH_SIZE 512
#define STDERR_SHORT_TAIL (256 * NT_KIB)
#define STDERR_LONG_TAIL (32 * NT_MIB)

struct stderr_place {
    uint32_t kind;
    uint32_t with_stdout; /* Both go into one pipe, so a container's log may call it either. */
    char path[STDERR_PATH_SIZE];
};

struct log_file_id {
    uint64_t device, inode;
};

struct stderr_tail {
    int32_t error;
    uint32_t cut;            /* More was written in that time than the tail holds. */
    uint32_t shared;         /* Another process that was found writes to this file too. */
    uint32_t overwrites;     /* Text from before the process may follow its own. */
    struct log_file_id file; /* It is zero for the journal. */
    uint64_t offset;         /* The tail begins there in the file. */
};

enum cpu_rate {
    CPU_OFF,
    CPU_NORMAL,
    CPU_FAST,
    CPU_RATES,
};

/* Why there are no CPU samples. */
enum cpu_cause {
    CPU_AVAILABLE,
    CPU_DENIED,
    CPU_THREADS_DENIED, /* Not even timers for the user's own threads are allowed. */
    CPU_NO_EVENTS,      /* The kernel has no performance events. */
    CPU_OLD_KERNEL,
    CPU_LOCKED_MEMORY,
    CPU_FAILED,
    CPU_CAUSES,
};

struct cpu_status {
    enum cpu_cause cause;
    int32_t error; /* The errno behind the cause. */
    uint32_t per_thread;
    uint32_t has_kernel;   /* Time in the kernel is sampled too. */
    uint32_t cpus;         /* This many have a ring. */
    uint32_t missing_cpus; /* This many are online, and have no working timer. */
    int64_t clock_offset;  /* How far our clock is ahead of that of the samples. */
};

struct cpu_count {
    int64_t time;
    uint64_t taken; /* The kernel has taken this many samples since the last count, or more. */
    int64_t error;  /* The errno if the rate could not be set. */
};

/* Why a process was not found. The `detail` is its socket's folder, unless noted here. */
enum diagnosis_cause {
    DIAGNOSIS_USABLE, /* nothing is wrong */
    DIAGNOSIS_OPTED_OUT,
    DIAGNOSIS_DISABLED, /* the variable that does it */
    DIAGNOSIS_DENIED,
    DIAGNOSIS_STALE,
    DIAGNOSIS_IMPOSTOR,
    DIAGNOSIS_REMOVED,
    DIAGNOSIS_NO_SOCKET,
    DIAGNOSIS_ELSEWHERE,  /* than in the folders that are searched */
    DIAGNOSIS_OTHER_PID,  /* than the only one that is looked for */
    DIAGNOSIS_OLD_KERNEL, /* or a filter on system calls */
    DIAGNOSIS_STUCK,
    DIAGNOSIS_NOT_DOTNET,
    DIAGNOSIS_THREAD, /* its process's id */
    DIAGNOSIS_NO_PROCESS,
    DIAGNOSIS_LEFTOVER,       /* the path of a socket whose process is gone */
    DIAGNOSIS_NATIVE_AOT,     /* built without diagnostics */
    DIAGNOSIS_MORE_LEFTOVERS, /* than are listed */
    DIAGNOSIS_CAUSES,
};

#define DIAGNOSIS_NO_UID UINT64_MAX

struct diagnosis {
    uint64_t pid;
    uint64_t uid;
    enum diagnosis_cause cause;
    char name[132];
    char user[64];
    char detail[512];
};

/* What makes two mappings the same file, with the same contents. */
struct file_id {
    uint64_t device, inode, size, changed;
};

struct file_range {
    uint64_t start, end;
    uint64_t offset;
    uint32_t shared; /* The runtime maps a file that way to read it, but not to run it. */
    uint32_t executable;
};

/* Of a process with more, the rest stay unnamed. A single-file application is one file. */
#define SUPPLY_FILES_MAX 4096
#define SUPPLY_RANGES_MAX 1900

/* Code that is in no file is listed as if it were, with no inode and one of these as its device. */
enum {
    SUPPLY_GENERATED,
    SUPPLY_VDSO
};

/* A file that a process has mapped. */
struct supplied_file {
    struct supplied_numbers {
        uint64_t device, inode; /* as the maps have them */
        struct file_id id;      /* Its size is zero if the file cannot be had. */
    } numbers;
    nt_span path;
    nt_span ranges; /* an array of file_range, by address, and not aligned */
};

#define WANTED_BUILD_ID_MAX 32

/* A mapped file that the inspector lacks. With a build id or a link, it lacks its debug file. */
struct wanted_file {
    uint64_t address; /* the lowest at which the file is mapped */
    nt_span build_id;
    nt_span link; /* the debug file's name, without a folder */
};

struct supplied_debug {
    uint64_t address;  /* as in the wanted_file */
    struct file_id id; /* It is zero in the last for that address, which has no descriptor. */
};

void message_encode(nt_buf *out, const struct message *message);

/* The body is borrowed from `bytes`. -EBADMSG. */
int message_decode(nt_span bytes, struct message *message);

/* Copies a body that must be exactly `size` bytes. */
bool message_body(const struct message *message, void *out, size_t size);

bool diagnosis_decode(const struct message *message, struct diagnosis *diagnosis);

/* Changes `place` only if the message holds a valid one. */
void stderr_place_decode(const struct message *message, struct stderr_place *place);

void supplied_file_encode(nt_buf *out, const struct supplied_file *file);

/* The spans are borrowed from `body`. There is at least one range. */
bool supplied_file_decode(nt_span body, struct supplied_file *file);

void wanted_file_encode(nt_buf *out, const struct wanted_file *file);

/* Returns false at the end, and then the cursor has failed if the rest made no sense. */
bool wanted_file_next(nt_cursor *cursor, struct wanted_file *file);

/* Whether a wanted_file may have this link. */
bool wanted_file_allows_link(nt_span link);

void facts_encode(nt_buf *out, const struct facts *facts);

/* `facts` needs facts_deinit() even after a failure. -EBADMSG or -ENOMEM. */
int facts_decode(nt_span body, struct facts *facts);
void facts_deinit(struct facts *facts);

#define BODY_OF(value) ((nt_span){(const uint8_t *)&(value), sizeof(value)})
