#include "conf/reload.h"

#include <string.h>

static bool same_text(const char *a, const char *b) {
    return a && b ? strcmp(a, b) == 0 : a == b;
}

static bool keep_text(char **fresh, char **running) {
    char *wanted = *fresh;

    if (same_text(wanted, *running))
        return false;
    *fresh = *running;
    *running = wanted;
    return true;
}

static bool keep_list(conf_list *fresh, conf_list *running) {
    conf_list wanted = *fresh;
    bool same = fresh->count == running->count;

    for (size_t i = 0; same && i < fresh->count; i++)
        same = same_text(fresh->items[i], running->items[i]);
    *fresh = *running;
    *running = wanted;
    return !same;
}

static void keep_cpu(conf_cpu *fresh, const conf_cpu *running, conf_fixed_keys *changed) {
    if (fresh->period != running->period)
        changed->keys[changed->count++] = "[cpu] period";
    if (fresh->fast_period != running->fast_period)
        changed->keys[changed->count++] = "[cpu] fast_period";
    if (fresh->per_thread != running->per_thread)
        changed->keys[changed->count++] = "[cpu] per_thread";
    fresh->period = running->period;
    fresh->fast_period = running->fast_period;
    fresh->per_thread = running->per_thread;
}

conf_fixed_keys conf_keep_fixed(conf *fresh, conf *running) {
    conf_output *output[] = {(conf_output *)fresh->output, (conf_output *)running->output};
    conf_control *control[] = {(conf_control *)fresh->control, (conf_control *)running->control};
    conf_discovery *discovery[] = {(conf_discovery *)fresh->discovery,
                                   (conf_discovery *)running->discovery};
    conf_fixed_keys changed = {0};

    if (keep_text(&output[0]->directory, &output[1]->directory)) {
        changed.keys[changed.count++] = "[output] directory";
        /* Receipts describe the files of one spool, so their folder stays with it. */
        keep_text(&output[0]->receipts, &output[1]->receipts);
    }
    if (keep_list(&discovery[0]->socket_dir, &discovery[1]->socket_dir))
        changed.keys[changed.count++] = "[discovery] socket_dir";
    if (keep_text(&discovery[0]->diagnostic_port, &discovery[1]->diagnostic_port))
        changed.keys[changed.count++] = "[discovery] diagnostic_port";
    if (keep_text(&control[0]->socket, &control[1]->socket))
        changed.keys[changed.count++] = "[control] socket";
    keep_cpu((conf_cpu *)fresh->cpu, running->cpu, &changed);
    return changed;
}
