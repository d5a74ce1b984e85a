/* What a file says about the machine that it was recorded on. */
#pragma once

#include "conf/conf.h"
#include "lib/merge/process.h"
#include "lib/nettrace/header.h"
#include "lib/store/names.h"

/* Reads the ids that never change. Call it once, before the loop: it reads files. */
void host_init(void);

/* Neither is ever empty. */
const char *host_boot_id(void);
const char *host_machine_id(void);

/* Returns the stem of a file of this host. */
nt_stem host_stem(const conf *config, int64_t utc, uint64_t sequence);

/* Fills an empty header with everything but its clock. */
int host_describe(nt_header *header, const conf *config);
