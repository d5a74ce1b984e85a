#include "lib/analysis/traffic.h"

/* Later names must come several times, so that a scanner's paths do not use up the entries. */
#define ENTRIES_AT_FIRST_SIGHT 16
#define SIGHTS_MIN 5
#define WAITING_MAX 64

int nt_traffic_admit(nt_dict *waiting, size_t entries, nt_span name) {
    if (entries < ENTRIES_AT_FIRST_SIGHT)
        return 1;
    if (waiting->count >= WAITING_MAX && !nt_dict_find(waiting, name))
        nt_dict_remove(waiting, nt_dict_next(waiting, NULL));

    unsigned *sights = nt_dict_insert(waiting, name, sizeof(*sights));
    return sights ? ++*sights >= SIGHTS_MIN : -ENOMEM;
}
