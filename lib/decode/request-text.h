/*
 * Decides what is stored of the paths and statements in events, for the settings `request_paths`
 * and `statements`. A table says which fields hold them. What is left fits the event's layout.
 */
#pragma once

#include "lib/nettrace/metadata.h"

typedef enum nt_text_policy {
    NT_TEXT_KEEP,
    NT_TEXT_DROP,
    NT_TEXT_NORMALIZE, /* See normalize.h. */
} nt_text_policy;

/* A zeroed one keeps everything. Connection strings are whole only where statements are. */
typedef struct nt_request_privacy {
    nt_text_policy paths, statements;
} nt_request_privacy;

/* Returns whether events of this type would change. Ask once for each type, not for each event. */
bool nt_request_text_applies(const nt_metadata *metadata, nt_request_privacy privacy);

/* Appends what may be stored of the payload. One that does not fit its layout becomes all zeros. */
void nt_request_text_apply(nt_buf *out, const nt_metadata *metadata, nt_span payload,
                           nt_request_privacy privacy);
