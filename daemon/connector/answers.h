/*
 * Answers the main process's questions about one found process. What can block is read by a job,
 * and questions that come meanwhile share its answer.
 */
#pragma once

#include "daemon/connector/registry.h"

/* Takes any message about the process, and ignores all but the MESSAGE_ASK_ ones. */
void answers_give(struct found_process *process, const struct message *question);
