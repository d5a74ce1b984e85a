/* Objects piled up in the managed heap. */
#include "lib/explain/leaks.h"

static bool judge(const nt_scene *scene, nt_case *found) {
    const nt_growth *growth = nt_leaks_growth(scene, NT_GROWTH_MANAGED, NT_GROWTH_PROMOTED);
    const nt_tally *objects = nt_scene_riser(scene, NT_BY_OBJECT, NT_ON_GC, NULL);

    if (!growth)
        return false;
    nt_leaks_describe(scene, found,
                      growth->kind != NT_GROWTH_MANAGED ? "Objects that outlive young collections"
                      : growth->unchecked               ? "The heap's objects"
                                                        : "Live objects",
                      growth);
    if (objects) {
        nt_case_blame(found, objects);
        nt_case_say(found, ", while it allocated above all %s", objects->name);
    }
    nt_case_say(found, ".");
    nt_case_note(found, "The heap's objects went from %s to %s.",
                 nt_say_size((double)growth->from).text, nt_say_size((double)growth->to).text);
    if (growth->kind == NT_GROWTH_MANAGED && growth->unchecked)
        nt_case_note(found,
                     "A full collection found %s of the growth alive. The other %s have not been "
                     "through one yet.",
                     nt_say_size((double)(growth->to - growth->from - growth->unchecked)).text,
                     nt_say_size((double)growth->unchecked).text);
    if (growth->kind == NT_GROWTH_PROMOTED)
        nt_case_doubt(found, "No full collection has shown yet whether they are garbage. ");
    nt_case_doubt(found, "A cache that is filling looks the same. 'nettrace heap' shows what is "
                         "kept and who holds it.");
    return true;
}

const nt_cause nt_cause_managed_leak = {
    .view = "memory",
    .gravity = 55,
    .explains = NT_KINDS_OF_GARBAGE | NT_KIND(memory_growth),
    .find = nt_leaks_find,
    .judge = judge,
};
