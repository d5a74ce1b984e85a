#include "lib/diff/pairs.h"

/* These are the services of one name. */
struct namesakes {
    size_t counts[NT_SIDES];
    const nt_side_service *last[NT_SIDES];
};

/* Returns the image without its tag or digest. A colon before the last slash is that of a port. */
static nt_span repository_of(const nt_process_labels *labels) {
    const char *image = nt_process_labels_get(labels, NT_PROCESS_IMAGE);
    const char *last = strrchr(image, '/') ?: image;

    return (nt_span){(const uint8_t *)image, (size_t)(last - image) + strcspn(last, ":@")};
}

/* A container may get a new name at each start, and a workload may move to another namespace. */
static bool has_moved(const struct namesakes *namesakes) {
    if (namesakes->counts[NT_BASE] != 1 || namesakes->counts[NT_AFTER] != 1)
        return false;

    const nt_process_labels *base = namesakes->last[NT_BASE]->labels;
    const nt_process_labels *after = namesakes->last[NT_AFTER]->labels;
    nt_place from = nt_place_of(base, NT_PLACE_OF_SERVICE);
    nt_place to = nt_place_of(after, NT_PLACE_OF_SERVICE);

    if (!*from.name || !*to.name)
        return true;
    if (*from.namespace || *to.namespace)
        return strcmp(from.name, to.name) == 0 && strcmp(from.container, to.container) == 0;
    return repository_of(base).size && nt_span_equal(repository_of(base), repository_of(after));
}

static const nt_process_labels *labels_of(const nt_diff_service *service) {
    return (service->sides[NT_AFTER] ?: service->sides[NT_BASE])->labels;
}

static int tell_apart(nt_diff *diff) {
    NT_CLEANUP(nt_namesakes_deinit) nt_namesakes namesakes = {.scope = NT_PLACE_OF_SERVICE};
    nt_diff_service *services = diff->services.items;
    int r = 0;

    for (size_t i = 0; i < diff->services.count; i++)
        nt_namesakes_add(&namesakes, labels_of(&services[i]));
    for (size_t i = 0; r == 0 && i < diff->services.count; i++)
        r = nt_namesakes_set_place(&namesakes, &services[i].place, labels_of(&services[i]));
    return r;
}

int nt_pairs_find(nt_diff *diff) {
    NT_CLEANUP(nt_dict_deinit) nt_dict by_name = {0};

    for (int side = 0; side < NT_SIDES; side++) {
        for (const void *each = NULL; (each = nt_dict_next(&diff->sides[side]->services, each));) {
            struct namesakes *namesakes =
                nt_dict_insert(&by_name, nt_span_of(nt_side_name(each)), sizeof(*namesakes));

            if (!namesakes)
                return -ENOMEM;
            namesakes->counts[side]++;
            namesakes->last[side] = each;
        }
    }
    for (int side = 0; side < NT_SIDES; side++) {
        for (const void *each = NULL; (each = nt_dict_next(&diff->sides[side]->services, each));) {
            nt_diff_service service = {.name = nt_side_name(each)};
            const struct namesakes *namesakes = nt_dict_find(&by_name, nt_span_of(service.name));

            for (int i = 0; i < NT_SIDES; i++)
                service.sides[i] = has_moved(namesakes)
                                       ? namesakes->last[i]
                                       : nt_dict_find(&diff->sides[i]->services, nt_dict_key(each));
            if ((side == NT_BASE || !service.sides[NT_BASE]) &&
                !NT_ARRAY_PUSH(&diff->services, service))
                return -ENOMEM;
        }
    }
    return tell_apart(diff);
}
