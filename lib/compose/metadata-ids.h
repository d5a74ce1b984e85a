/*
 * The ids that one file gives to metadata. Equal rows share an id, whichever process they come
 * from. A zeroed nt_metadata_ids is empty and ready.
 */
#pragma once

#include "lib/base/dict.h"
#include "lib/nettrace/writer.h"

typedef struct nt_metadata_ids {
    nt_side_table by_object; /* An entry's number is the id. */
    nt_dict by_row;
    nt_dict event_ids; /* Each layout has one, by its provider, original id, name and fields. */
    nt_dict taken_event_ids;
    uint32_t substitutes; /* This many substitute event ids have been tried. */
    nt_buf scratch;
} nt_metadata_ids;

void nt_metadata_ids_deinit(nt_metadata_ids *ids);

/*
 * Finds the id for metadata that is not yet in `by_object`, and enters it there. A new row is
 * defined in `writer`. Returns 0 when out of memory.
 */
uint32_t nt_metadata_ids_define(nt_metadata_ids *ids, nt_writer *writer, nt_metadata *metadata);
