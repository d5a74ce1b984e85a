#include "daemon/names/trust.h"

void trust_deinit(struct trust *trust, nt_dict *builds) {
    if (trust->build && --trust->build->refs == 0)
        nt_dict_remove(builds, trust->build);
    nt_method_table_deinit(&trust->checks);
}

void trust_set_build(struct trust *trust, nt_dict *builds, uint64_t key, bool tested) {
    if (trust->build)
        return;
    trust->build = nt_dict_insert(builds, (nt_span){(const uint8_t *)&key, sizeof(key)},
                                  sizeof(*trust->build));
    if (trust->build)
        trust->build->refs++;
    trust->tested = tested;
}

void trust_expect(struct trust *trust, const nt_method *event) {
    if (trust_is_open(trust) && trust->checks_begun < TRUST_CHECKS_MAX &&
        (event->flags & (NT_METHOD_JITTED | NT_METHOD_DYNAMIC)) == NT_METHOD_JITTED &&
        !nt_method_table_overlap(&trust->checks, event))
        trust->checks_begun += nt_method_table_insert(&trust->checks, event) == 0;
}

bool trust_check(struct trust *trust, const nt_method *method) {
    const nt_method *event = nt_method_table_overlap(&trust->checks, method);

    /* With another id, the event's method was in a collectible assembly, and has gone. */
    if (!event || event->id != method->id || !trust->build || !trust_is_open(trust))
        return true;

    /* Signatures are left out, since some hold addresses that only the runtime can spell. */
    nt_method_parts ours = nt_method_name_parts(method->name);
    nt_method_parts theirs = nt_method_name_parts(event->name);
    bool same = event->start == method->start && event->size == method->size &&
                strcmp(ours.type, theirs.type) == 0 && strcmp(ours.name, theirs.name) == 0;

    nt_method_table_remove(&trust->checks, event);
    trust->build->matches += same;
    trust->build->wrong = !same;
    return same;
}
