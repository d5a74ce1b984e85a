#include "lib/container/workload.h"

/* The API server adds five of these to a prefix, which it first cuts so that the whole fits 63. */
#define RANDOM_CHARACTERS "bcdfghjklmnpqrstvwxz2456789"
#define RANDOM_SIZE 5
#define GENERATED_SIZE_MAX 63

/*
 * A ReplicaSet is named for its Deployment and a 32-bit hash, with one of these for each decimal
 * digit. One hash in 43,000 is shorter than the minimum, which keeps words such as "db" whole.
 */
#define HASH_CHARACTERS "456789bcdf"
#define HASH_SIZE_MIN 6
#define HASH_SIZE_MAX 10

/* A CronJob's Job is named for it and the minute since 1970 in which it was due. */
#define DIGITS "0123456789"
#define MINUTE_SIZE 8

#define ORDINAL_SIZE_MAX 10

/* Returns how many of `characters` the name ends in. */
static size_t count_last(nt_span name, const char *characters) {
    size_t count = 0;

    while (count < name.size && name.data[name.size - count - 1] &&
           strchr(characters, name.data[name.size - count - 1]))
        count++;
    return count;
}

/* Removes a dash and the `min` to `max` characters after it, unless nothing would be left. */
static bool cut_suffix(nt_span *name, const char *characters, size_t min, size_t max) {
    size_t size = count_last(*name, characters);

    if (size < min || size > max || size + 1 >= name->size ||
        name->data[name->size - size - 1] != '-')
        return false;
    name->size -= size + 1;
    return true;
}

nt_span nt_workload_of_pod(nt_span pod) {
    nt_span name = pod;

    if (cut_suffix(&name, RANDOM_CHARACTERS, RANDOM_SIZE, RANDOM_SIZE)) {
        nt_span indexed = name;

        if (cut_suffix(&name, HASH_CHARACTERS, HASH_SIZE_MIN, HASH_SIZE_MAX) ||
            cut_suffix(&name, DIGITS, MINUTE_SIZE, MINUTE_SIZE))
            return name;
        /* An indexed Job adds a number, which only after a minute cannot be part of its name. */
        if (cut_suffix(&indexed, DIGITS, 1, ORDINAL_SIZE_MAX) &&
            cut_suffix(&indexed, DIGITS, MINUTE_SIZE, MINUTE_SIZE))
            return indexed;
        return name;
    }

    /* The prefix was too long, and has lost its dash and perhaps the end of its hash or minute. */
    if (pod.size == GENERATED_SIZE_MAX && count_last(pod, RANDOM_CHARACTERS) >= RANDOM_SIZE) {
        name.size -= RANDOM_SIZE;
        if (!cut_suffix(&name, HASH_CHARACTERS, 1, HASH_SIZE_MAX))
            cut_suffix(&name, DIGITS, 1, MINUTE_SIZE);
        return name;
    }

    /* A StatefulSet numbers its pods. */
    return cut_suffix(&name, DIGITS, 1, ORDINAL_SIZE_MAX) ? name : (nt_span){pod.data, 0};
}
