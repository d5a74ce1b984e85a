/*
 * Keeps what was read from a process's memory in order with its events. Memory tells of the
 * present, while the method table is as of the merge, which is a moment behind, and an address can
 * pass from one unloadable method to the next. So:
 *
 * - Where an event has lately spoken of an address, memory is not believed.
 * - An unloadable method from memory enters the table only once all events from before its
 *   reading have arrived. If none was about its address, it was there all along.
 * - An unload event whose load was not seen names a method that went before memory was read.
 *
 * A zeroed one is ready.
 */
#pragma once

#include "lib/runtime/symbols.h"

/* Methods that came in one stretch of time. */
struct recent_batch {
    nt_method_table methods;
    int64_t until; /* The older batch of a pair was closed then. */
};

struct recent {
    struct recent_batch heard[2]; /* loads and unloads: the newer, then the older */
    struct recent_batch held[2];  /* unloadable methods from memory: likewise */
    int64_t forgotten;            /* Events that came before this may be in neither. */
};

void recent_deinit(struct recent *recent);

/* A load or an unload has arrived. Returns whether `symbols` has gained a name. */
bool recent_take_event(struct recent *recent, nt_symbols *symbols, nt_role role,
                       const nt_method *method, int64_t time);

/* Memory gave this method some time after `asked`. Returns whether `symbols` has gained a name. */
bool recent_take_reading(struct recent *recent, nt_symbols *symbols, const nt_method *method,
                         bool unloadable, int64_t asked);

/* All events up to `arrived` have come, and up to `merged` have been applied. Returns as above. */
bool recent_advance(struct recent *recent, nt_symbols *symbols, int64_t arrived, int64_t merged,
                    int64_t time);

/*
 * The method that an event has lately put at this address, or NULL. It is on its way into the
 * table.
 */
const nt_method *recent_heard_at(const struct recent *recent, uint64_t address);

/* Whether a method from memory waits to be put at this address. */
bool recent_holds(const struct recent *recent, uint64_t address);

/* These count and drop the methods from memory that are waiting. */
size_t recent_held(const struct recent *recent);
void recent_drop_held(struct recent *recent);
