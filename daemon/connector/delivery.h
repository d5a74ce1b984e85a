/*
 * Gets commands to a target, in order, each in one write on a connection of its own, and hands the
 * connection to the main process. A runtime that came to the diagnostic port is resumed here if the
 * main process has not done so in time, whatever became of that.
 */
#pragma once

#include "daemon/connector/target.h"

/* `bytes` have passed ipc_command_allowed(). The request is always answered. */
void delivery_add(struct target *target, uint64_t request, nt_span bytes);

/* Takes over a descriptor, or takes a negative errno. */
void delivery_answer(struct connector *connector, uint64_t request, int fd_or_error);

/* The target has a new idle connection to the port. */
void delivery_port_ready(struct target *target);

/* Fails what is waiting, and resumes the target if that is still owed and can be done. */
void delivery_abandon(struct target *target);
