/*
 * One request, and what its command sees of it. A command's functions return zero once the answer
 * is filled in, REQUEST_WAIT to be called again shortly, or a negative errno with `error` filled
 * in. Its client may leave at any time.
 */
#pragma once

#include <jansson.h>

#include "conf/conf.h"
#include "daemon/connector/protocol.h"
#include "daemon/control/access.h"
#include "lib/base/buf.h"
#include "lib/merge/place.h"

#define REQUEST_PROTOCOL_VERSION 1
#define REQUEST_WAIT 1

struct core;
struct textfile;

/* What all requests act on and share. */
struct control_state {
    struct core *core;
    struct textfile *textfile;
    struct access access;
    uint64_t rotations_asked, rotations_done; /* They end in order. */
    size_t snapshots;                         /* under way */
    uint64_t attach_count;
};

struct request {
    struct control_state *control;
    struct core *core;
    const struct command *command; /* NULL unless it is under way */
    int connection;
    uid_t uid;
    int64_t began;
    json_t *body;
    json_t *answer;
    bool incomplete; /* Memory ran out for some part of the answer. */
    nt_error error;
    nt_namesakes namesakes; /* See describe_namesakes(). */

    /* These are for a command that waits. */
    int (*step)(struct request *request);                                 /* what is called next */
    void (*hear)(struct request *request, const struct message *message); /* about its ticket */
    int64_t deadline;
    uint64_t ticket;
    json_t *notes;
    void *state;
    void (*release)(struct request *request); /* It frees `state`, however the request ends. */
    struct request **referrer; /* a pointer to this request, which is cleared when that ends */
};

struct command {
    const char *name;
    const char *const *keys; /* that it takes besides the common ones; ends with NULL */
    int (*run)(struct request *request);
};

extern const struct command command_attach;
extern const struct command command_detach;
extern const struct command command_doctor;
extern const struct command command_heap;
extern const struct command command_metrics;
extern const struct command command_ps;
extern const struct command command_reload;
extern const struct command command_rotate;
extern const struct command command_snapshot;
extern const struct command command_stacks;
extern const struct command command_status;

void request_deinit(struct request *request);

/* Each leaves `*value` alone if the key is absent or null. */
int request_text(struct request *request, const char *key, const char **value);
int request_flag(struct request *request, const char *key, bool *value);
int request_pid(struct request *request, uint64_t *value);
int request_duration(struct request *request, const char *key, int64_t *value);

/* These take over `value`, also if it or the container is NULL. */
void request_set(struct request *request, json_t *object, const char *key, json_t *value);
void request_append(struct request *request, json_t *array, json_t *value);

/* Adds an empty array, which the caller only borrows. */
json_t *request_set_array(struct request *request, json_t *object, const char *key);

static inline int request_then(struct request *request, int (*step)(struct request *)) {
    request->step = step;
    return step(request);
}

/*
 * Answers with the notes as "processes", each of which has "pid", "name", "ok" and perhaps
 * "message". One failure fails the request, whose answer still says what became of each process.
 */
int request_answer_for_each(struct request *request);

/* Whether the client has closed the connection, and not only its own direction. */
bool request_client_has_left(const struct request *request);

/* Sends an empty line that carries `fd`, ahead of the answer. */
int request_pass(struct request *request, int fd);

/* Logs a change, with who asked for it. */
void request_log(const struct request *request, const char *format, ...) NT_PRINTF(2, 3);

/* Returns text of any origin as a JSON string, or null for NULL. */
json_t *request_json_text(const char *text);

static inline json_t *request_json_count(uint64_t count) {
    return json_integer((json_int_t)count);
}

/* It is exact to the millisecond. */
json_t *request_json_seconds(int64_t duration);

/* Returns RFC 3339, or null for zero. */
json_t *request_json_time(int64_t utc);
