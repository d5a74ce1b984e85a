/* One made-up process, whose records go straight to a consumer. Times are in milliseconds. */
#pragma once

#include "lib/base/clock.h"
#include "lib/decode/ids.h"
#include "lib/merge/merger.h"

#define SCENE_PID 42
#define MS NT_MILLISECOND
#define SECONDS INT64_C(1000)
#define SCENE_BASELINE NT_NAME_RUNTIME ":0x14001:4,Shop"
#define SCENE_EXCEPTIONS NT_NAME_RUNTIME ":0x8000:4"

typedef struct scene {
    nt_merger merger;
    nt_process *process;
    int status; /* the consumer's first error */

    /* These go with the next event, and are then reset. */
    nt_buf payload;
    nt_stack *stack;
    uint8_t activity;
    const char *path, *related; /* These give ids as EventSource makes them, from such as "7/2". */
    nt_fields fields;
    bool late;
    uint8_t version; /* Zero stands for 1. */
} scene;

void scene_init(scene *s, nt_consumer consumer);
void scene_deinit(scene *s);

void scene_event(scene *s, int64_t ms, uint64_t tid, const char *provider, uint32_t id,
                 const char *name);
void scene_loss(scene *s, int64_t ms, uint64_t tid, uint32_t count);
void scene_recorder_event(scene *s, int64_t ms, nt_recorder_event event);

/* The runtime's events, in version 1. */
void scene_suspend(scene *s, int64_t ms, uint64_t tid, uint32_t reason);
void scene_restart(scene *s, int64_t ms, uint64_t tid);
void scene_gc_start(scene *s, int64_t ms, uint32_t number, uint32_t generation, uint32_t type);
void scene_gc_stop(scene *s, int64_t ms, uint32_t number);
void scene_lock(scene *s, int64_t ms, uint64_t tid, uint32_t id);
void scene_pool(scene *s, int64_t ms, uint32_t threads, uint32_t reason);
void scene_heap(scene *s, int64_t ms, uint64_t bytes);
void scene_throw(scene *s, int64_t ms, const char *type, const char *message);
void scene_sample(scene *s, int64_t ms, uint64_t tid);

/* A request, an HTTP call and a command of Npgsql. `path` is for the member of that name. */
#define SCENE_HOSTING "Microsoft.AspNetCore.Hosting"
#define SCENE_HTTP "System.Net.Http"
#define SCENE_NPGSQL "Npgsql.Sql"
void scene_request(scene *s, int64_t ms, uint64_t tid, const char *path, const char *url);
void scene_http(scene *s, int64_t ms, uint64_t tid, const char *path, const char *host);
void scene_command(scene *s, int64_t ms, uint64_t tid, const char *path, const char *sql);

/* The end of one of those. */
void scene_stop(scene *s, int64_t ms, uint64_t tid, const char *path, const char *provider);

/* Starts or stops a session that has their providers. */
void scene_requests_session(scene *s, int64_t ms, nt_recorder_event_kind kind);

/* These are a lock's events as .NET 8 sends them. A duration of zero is not stated. */
void scene_wait(scene *s, int64_t ms, uint64_t tid, uint64_t lock, uint64_t owner);
void scene_acquire(scene *s, int64_t ms, uint64_t tid, int64_t waited_ms);

/* Says that the process is recorded as by default, by a daemon that attached at `since`. */
void scene_attach(scene *s, int64_t ms, int64_t since);
void scene_usage(scene *s, int64_t ms, int64_t cpu_ms);

/* Says that the thread has been waiting since then for lock 77, which thread 5 holds. */
void scene_still_waiting(scene *s, int64_t ms, uint64_t tid, int64_t since_ms);

/* Puts a method of 16 bytes at `start`. */
void scene_method(scene *s, uint64_t start, const char *type, const char *name);

/* A new stack of two frames. */
nt_stack *scene_stack(uint64_t inner, uint64_t outer);

/* A new stack of the frames before the first zero. */
nt_stack *scene_stack_of(const uint64_t *frames);

/* Once scene_libraries() has run, these are the addresses of one function in each. */
#define SCENE_LIBC UINT64_C(0x7f0000100000)       /* read */
#define SCENE_CRYPTO UINT64_C(0x7f0000200000)     /* sha256 */
#define SCENE_RUNTIME UINT64_C(0x7f0000300000)    /* libcoreclr.so+0x0 */
#define SCENE_JIT UINT64_C(0x7f0000400000)        /* libclrjit.so+0x0 */
#define SCENE_KERNEL UINT64_C(0xffffffff81000000) /* clear_page */
void scene_libraries(scene *s);

/* Starts or stops the kernel's sampling. */
void scene_cpu_session(scene *s, int64_t ms, nt_recorder_event_kind kind);

/* A CPU sample that stands for `cpu_ms`, with these frames from the innermost. */
#define SCENE_CPU(s, ms, tid, cpu_ms, ...)                                                         \
    scene_cpu(s, ms, tid, cpu_ms, (uint64_t[]){__VA_ARGS__, 0})
void scene_cpu(scene *s, int64_t ms, uint64_t tid, uint32_t cpu_ms, const uint64_t *frames);
