/*
 * Which processes a request is about: the one with its `pid`, or all that have its `name`. If none
 * has that name, it is taken for that of a pod, a container or a unit.
 */
#pragma once

#include "daemon/control/request.h"
#include "daemon/process/process.h"

struct choice {
    uint64_t pid;
    const char *name;
    bool by_place;
};

int choice_read(struct request *request, struct choice *choice);
bool choice_has(const struct choice *choice, const struct process *process);

/* Says that there is no such process. */
int choice_fail(struct request *request, const struct choice *choice);

/* Says that there are too many, and which. Returns `code`. */
int choice_fail_ambiguous(struct request *request, const struct choice *choice, int code);

/*
 * Returns REQUEST_WAIT while they may yet be found, or for `patience` while one has not answered.
 */
int choice_await(struct request *request, const struct choice *choice, int64_t patience);
