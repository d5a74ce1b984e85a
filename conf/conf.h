/*
 * The configuration: defaults, then the main file, then the files in the conf.d beside it, then
 * command-line flags. A loaded configuration is complete, checked and never changes; to reload,
 * load another, and free the old one once nothing borrows from it. An error's message names the
 * file and line, or the flag, and the cure.
 *
 * Sizes are bytes and durations nanoseconds. A limit that can be "off" is 0 when it is.
 * conf/nettraced.conf says what each key means. The named sections are in profile.h, target.h,
 * trigger.h, forward.h and ship.h.
 */
#pragma once

#include "conf/section.h"
#include "lib/decode/request-text.h"

#define CONF_DEFAULT_FILE SYSCONFDIR "/nettraced/nettraced.conf"
#define CONF_DEFAULT_DIRECTORY LOCALSTATEDIR "/lib/nettraced"
#define CONF_DEFAULT_CONTROL_SOCKET RUNSTATEDIR "/nettraced/control.sock"

/* Bounds that [limits] and [target] share. The runtime takes a buffer's size in whole MiB. */
#define CONF_BUFFER_SIZE_MIN (INT64_C(1) << 20)
#define CONF_BUFFER_SIZE_MAX (INT64_C(4) << 30)
#define CONF_RATE_MIN 1024
#define CONF_CPU_BUDGET_MIN (CONF_PERCENT / 100)
#define CONF_CPU_BUDGET_MAX (100 * CONF_PERCENT)
#define CONF_MEMORY_BUDGET_MIN (INT64_C(1) << 20)

typedef enum conf_compression {
    CONF_COMPRESS_NONE,
    CONF_COMPRESS_ZSTD,
} conf_compression;

typedef enum conf_privacy {
    CONF_KEEP,
    CONF_DROP,
} conf_privacy;

/* The values of `request_paths` and `statements`, by nt_text_policy. */
extern const char *const conf_text_policy_names[];

/* When a process whose memory cannot be read is asked for its method names. */
typedef enum conf_rundown {
    CONF_RUNDOWN_NEVER,
    CONF_RUNDOWN_START,  /* at most once, and only if it has just started */
    CONF_RUNDOWN_END,    /* once, when recording ends */
    CONF_RUNDOWN_REPEAT, /* at the attach, and whenever stacks show unknown addresses */
} conf_rundown;

/* The values of `rundown`, by conf_rundown. */
extern const char *const conf_rundown_names[];

typedef struct conf_output {
    conf_section section;
    char *directory;
    uint64_t max_size;
    int64_t max_age;    /* can be off */
    uint64_t keep_size; /* can be off */
    int64_t keep_time;  /* can be off */
    uint64_t min_free;  /* can be off */
    uint64_t snapshot_size;
    conf_compression compress;
    conf_privacy exception_messages;
    conf_privacy command_lines;
    nt_text_policy request_paths;
    nt_text_policy statements;
    char *host_name; /* NULL for the system's; safe in a file name */
    bool summaries;
    char *receipts; /* the shipper's folder; never NULL once loaded */
} conf_output;

typedef struct conf_discovery {
    conf_section section;
    conf_list socket_dir;  /* empty for the whole host */
    char *diagnostic_port; /* NULL for none */
    bool auto_attach;
    bool old_runtimes;
    conf_rundown rundown;
    bool stack_snapshots;
    bool allocation_bursts;
    bool requests;
    conf_list profile; /* conf_decide() applies these four */
    conf_providers providers;
    bool force;
    conf_list allow_profiles;
} conf_discovery;

typedef struct conf_limits {
    conf_section section;
    int64_t hold_back;
    uint64_t memory;
    uint64_t source_memory;
    uint64_t table_memory;
    uint64_t write_queue;
    uint64_t buffer_size;
    uint64_t rate;           /* bytes a second for each session; can be off */
    uint64_t exception_rate; /* can be off */
    uint64_t cpu_budget;     /* millionths; can be off */
    uint64_t memory_budget;  /* can be off */
    uint64_t sessions_per_user;
    uint64_t processes;
    int64_t stop_timeout;
    int64_t stall_timeout;
} conf_limits;

typedef struct conf_cpu {
    conf_section section;
    bool samples;        /* conf_decide() applies this */
    int64_t period;      /* whole milliseconds, as the next */
    int64_t fast_period; /* never the longer of the two, once loaded */
    bool per_thread;
} conf_cpu;

typedef struct conf_label {
    char *name; /* lower-case letters, digits and '_', as Prometheus allows */
    char *value;
    conf_place place;
} conf_label;

typedef struct conf_labels {
    conf_section section;
    NT_ARRAY(conf_label) list;
} conf_labels;

typedef struct conf_metrics {
    conf_section section;
    char *file; /* NULL for none */
    int64_t interval;
} conf_metrics;

typedef struct conf_control {
    conf_section section;
    char *socket;           /* NULL for none */
    char *group;            /* NULL for none */
    bool socket_is_default; /* then failing to get it is only worth a warning */
} conf_control;

struct conf {
    const conf_output *output;
    const conf_discovery *discovery;
    const conf_limits *limits;
    const conf_cpu *cpu;
    const conf_labels *labels;
    const conf_metrics *metrics;
    const conf_control *control;

    conf_list files; /* those that were read, in order */
    conf_list flags;
    /* These say what loads but is probably a mistake. Each is printable, and has its place. */
    conf_list warnings;
    conf_section *first;
    conf_section *last;
    size_t section_count;
};

/*
 * A flag, as the key that it sets: {"--output", "output", "directory", optarg}. The first flag for
 * a list replaces the files' list, and further ones add to it.
 */
typedef struct conf_override {
    const char *flag;
    const char *section;
    const char *key;
    const char *value;
} conf_override;

extern const conf_kind conf_output_kind;
extern const conf_kind conf_discovery_kind;
extern const conf_kind conf_limits_kind;
extern const conf_kind conf_cpu_kind;
extern const conf_kind conf_labels_kind;
extern const conf_kind conf_metrics_kind;
extern const conf_kind conf_control_kind;

/* A NULL `path` is CONF_DEFAULT_FILE, which may be missing. "/dev/null" reads no file at all. */
int conf_load(conf **out, const char *path, const conf_override *overrides, size_t override_count,
              nt_error *error);

/* The same from `text`, as if it were the only file and were called `name`. */
int conf_parse(conf **out, const char *name, nt_span text, const conf_override *overrides,
               size_t override_count, nt_error *error);

/* Takes NULL. */
void conf_free(conf *config);

/* The section of `kind` after `previous`, the first for NULL, or NULL at the end. */
const void *conf_next(const conf *config, const conf_kind *kind, const void *previous);

/* Names match in any letter case. NULL if there is none. */
const void *conf_find(const conf *config, const conf_kind *kind, const char *name);

/* While loading: finds or adds a section. `name` is NULL unless the kind is named. */
int conf_open_section(conf *config, const conf_kind *kind, const char *name, conf_section **out,
                      nt_error *error);

/* While loading: the same for a `header` such as "target web", which it cuts up. */
int conf_open_header(conf *config, char *header, conf_place place, conf_section **out,
                     nt_error *error);
