#include "lib/diff/flame.h"

#include "lib/analysis/cpu.h"
#include "lib/export/folded.h"

static void put_name(nt_buf *out, const char *name) {
    nt_folded_put_name(out, *name ? name : NT_FRAME_UNNAMED);
}

static void put_stack(nt_buf *out, const nt_stacks *stacks, const nt_profile_entry *entry) {
    /* The runtime's functions have no names, so a frame tells the GC's from the others. */
    bool has_part = !entry->stack->count || entry->owner == NT_CPU_GC;

    for (size_t depth = entry->stack->count; depth--;) {
        put_name(out, nt_stacks_frame(stacks, entry->stack, depth)->readable);
        nt_buf_put_text(out, depth || has_part ? ";" : "");
    }
    if (has_part)
        put_name(out,
                 nt_cpu_caller(stacks, &(nt_named_stack){0}, (nt_cpu_part)entry->owner)->readable);
}

static double exposure_of(const nt_diff_service *service, int side, nt_topic topic) {
    const nt_side_service *own = service->sides[side];
    double requests = 0;

    for (int i = 0; i < NT_BLOCKS; i++)
        requests += nt_side_requests_in(own, i, own->recorded[topic][i]);
    return service->per_request ? requests : nt_side_recorded(own, topic);
}

int nt_diff_flame_init(nt_diff_flame *flame, const nt_diff *diff, const nt_diff_service *service) {
    NT_CLEANUP(nt_buf_deinit) nt_buf key = {0};

    *flame = (nt_diff_flame){.is_cpu = nt_diff_has_topic(service, NT_TOPIC_CPU)};

    nt_topic topic = flame->is_cpu ? NT_TOPIC_CPU : NT_TOPIC_SAMPLES;
    if (!nt_diff_has_topic(service, topic) || exposure_of(service, NT_BASE, topic) <= 0 ||
        (flame->exposure = exposure_of(service, NT_AFTER, topic)) <= 0)
        return 0;
    for (int side = 0; side < NT_SIDES; side++) {
        const nt_side_service *own = service->sides[side];
        const nt_profile *profile = flame->is_cpu ? &own->cpu : &own->running;
        double scale = flame->exposure / exposure_of(service, side, topic);

        flame->sample[side] =
            scale * (profile->count ? (double)profile->weight / (double)profile->count
                                    : (double)NT_CPU_USUAL_PERIOD);
        for (const nt_profile_entry *entry = NULL; (entry = nt_profile_next(profile, entry));) {
            nt_buf_clear(&key);
            put_stack(&key, &diff->sides[side]->report.shared.stacks, entry);

            nt_diff_stack *stack =
                key.failed ? NULL
                           : nt_dict_insert(&flame->stacks, nt_buf_span(&key), sizeof(*stack));
            if (!stack)
                return -ENOMEM;
            stack->weights[side] += scale * (double)entry->weight;
        }
    }
    return 0;
}

void nt_diff_flame_deinit(nt_diff_flame *flame) {
    nt_dict_deinit(&flame->stacks);
}

void nt_diff_render_folded(nt_buf *out, const nt_diff *diff) {
    for (size_t i = 0; i < diff->services.count; i++) {
        NT_CLEANUP(nt_diff_flame_deinit) nt_diff_flame flame;

        out->failed |= nt_diff_flame_init(&flame, diff, &diff->services.items[i]) < 0;
        for (const nt_diff_stack *stack = NULL; (stack = nt_dict_next(&flame.stacks, stack));) {
            put_name(out, diff->services.items[i].name);
            if (diff->services.items[i].place) {
                nt_buf_put_text(out, NT_PLACE_JOINT);
                put_name(out, diff->services.items[i].place);
            }
            nt_buf_printf(out, ";%s %.0f %.0f\n", nt_side_name(stack),
                          stack->weights[NT_BASE] / 1000, stack->weights[NT_AFTER] / 1000);
        }
    }
}
