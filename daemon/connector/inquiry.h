/* What is read about a target for the main process. Whatever may block is an errand. */
#pragma once

#include "daemon/connector/target.h"

/* Completes `numbers` to its facts, and announces it. If it turns out to be gone, it is freed. */
int inquiry_facts(struct target *target, const struct facts_numbers *numbers);

void inquiry_threads(struct target *target);

/* These are not answered if they fail. All that come while one is open share the next answer. */
void inquiry_images(struct target *target);
void inquiry_usage(struct target *target);
