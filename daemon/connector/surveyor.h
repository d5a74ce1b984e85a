/* Runs surveys for the main process, off the connector's loop: a read of /proc can take long. */
#pragma once

#include "daemon/connector/connector.h"

/* Always answers with MESSAGE_SURVEYED. */
void surveyor_begin(struct connector *connector, uint64_t request, uint64_t pid);
