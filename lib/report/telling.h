/* The daemon's story events as sentences. */
#pragma once

#include "lib/merge/story.h"

typedef struct nt_telling {
    const char *kind; /* a fixed word for programs; NULL if the event is not worth telling */
    int64_t time;     /* when what it tells of began */
    bool stands_out;
} nt_telling;

/* Replaces what `text` holds by the sentence. Times are UTC. */
nt_telling nt_telling_of(const nt_story *story, int64_t time, nt_buf *text);
