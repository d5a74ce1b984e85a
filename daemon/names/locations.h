/*
 * The methods in one process's stacks whose source file and line are yet to be learned. A method is
 * asked about once, and none are of an assembly that has turned out to have no PDB:
 *
 *     an address ──> wanted, once its method and module are known ──> asked ──> done
 *                       ^                                               │
 *                       └── after a newer map, if it had no such assembly
 *
 * Whatever does not fit, or takes too long, goes without a location.
 *
 * An assembly that was loaded from bytes or replaced before the attach has none, nor has one whose
 * PDB has the older Windows format. Before .NET 6, neither has a method whose module was loaded
 * before the attach, since that module is unknown.
 */
#pragma once

#include "daemon/names/recent.h"

/* Set the first two members, and zero the rest. */
struct locations {
    const nt_symbols *symbols;
    const struct recent *recent;
    nt_map addresses;   /* and when each was seen */
    nt_dict wanted;     /* by nt_location_key; also those that are asked, or wait for a map */
    nt_map without_pdb; /* a set of PDB signatures */
};

void locations_deinit(struct locations *locations);

enum locations_need {
    LOCATIONS_NEED_NOTHING, /* Every frame has a name, and has its location or will get none. */
    LOCATIONS_NEED_WAITING, /* Some name or location may be yet to come. */
    LOCATIONS_NEED_ASKING,  /* Some method has become wanted. */
};

/* Notes the frames of a new stack, and returns what is left to do about them. */
enum locations_need locations_see_stack(struct locations *locations, const nt_stack *stack,
                                        int64_t time);

/* Names may have come. What was seen before `oldest` is given up on. */
void locations_review(struct locations *locations, int64_t oldest);

/* Writes the body of a MESSAGE_LOCATE, or nothing. The inspector's map is as of `map_time`. */
void locations_ask(struct locations *locations, int64_t map_time, nt_buf *body);

/* Takes the payload of a RECORD_NO_PDB. */
void locations_take_no_pdb(struct locations *locations, nt_span signature);

/* Ends those that were asked. Returns whether any now waits for a newer map. */
bool locations_answered(struct locations *locations);

/* When the oldest wanted method was seen, of those since `oldest`; or `otherwise` if earlier. */
int64_t locations_first_seen(const struct locations *locations, int64_t oldest, int64_t otherwise);

static inline bool locations_open(const struct locations *locations) {
    return locations->wanted.count;
}
