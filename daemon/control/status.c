/* The commands that report on the daemon as a whole: status and metrics. */
#include "daemon/control/request.h"
#include "daemon/metrics/figures.h"
#include "daemon/metrics/prometheus.h"
#include "os/now.h"

/* A disk that hangs must not keep anyone from asking about it. */
#define INVENTORY_WAIT (2 * NT_SECOND)

static json_t *to_json(enum figure_unit unit, const struct figure_value *value) {
    switch (unit) {
    case FIGURE_FLAG:
        return json_boolean(value->number);
    case FIGURE_DURATION:
        return request_json_seconds(value->number);
    case FIGURE_TIME:
        return request_json_time(value->number);
    case FIGURE_TEXT:
        return request_json_text(value->text);
    default:
        return json_integer(value->number);
    }
}

static void add_figure(struct request *request, const struct figure *figure) {
    const char *dot = strchr(figure->key, '.');
    const char *key = dot ? dot + 1 : figure->key;
    json_t *group = request->answer;

    if (dot) {
        char name[32];

        snprintf(name, sizeof(name), "%.*s", (int)(dot - figure->key), figure->key);
        if (!json_object_get(group, name))
            request_set(request, group, name, json_object());
        group = json_object_get(group, name);
    }
    for (size_t i = 0; i < figure->values.count; i++) {
        const struct figure_value *value = &figure->values.items[i];

        if (json_is_array(group) && json_array_size(group) == i)
            request_append(request, group, json_object());
        request_set(request, json_is_array(group) ? json_array_get(group, i) : group,
                    *key ? key : value->label, to_json(figure->unit, value));
    }
}

static int add_status(struct request *request) {
    NT_CLEANUP(figures_deinit) struct figures figures = {0};
    const conf_fixed_keys *pending = &request->core->needs_restart;

    if (figures_gather(&figures, request->core) < 0)
        return nt_fail_memory(&request->error);
    request_set_array(request, request->answer, "shipping");
    for (size_t i = 0; i < figures.list.count; i++)
        if (figures.list.items[i].key)
            add_figure(request, &figures.list.items[i]);

    json_t *keys = request_set_array(request, request->answer, "needs_restart");
    for (size_t i = 0; i < pending->count; i++)
        request_append(request, keys, json_string(pending->keys[i]));
    return 0;
}

static int add_metrics(struct request *request) {
    NT_CLEANUP(nt_buf_deinit) nt_buf text = {0};

    prometheus_write(request->core, &text);
    request_set(request, request->answer, "text", json_string(nt_buf_text(&text)));
    return text.failed ? nt_fail_memory(&request->error) : 0;
}

static int await_inventory(struct request *request) {
    if (request->core->maintenance.busy && now() - request->began < INVENTORY_WAIT)
        return REQUEST_WAIT;
    return request->command == &command_status ? add_status(request) : add_metrics(request);
}

/* Both commands have the spool listed afresh before they answer. */
static int run(struct request *request) {
    if (request->core->phase == CORE_RUNNING)
        maintenance_run_soon(&request->core->maintenance);
    return request_then(request, await_inventory);
}

const struct command command_status = {.name = "status", .run = run};
const struct command command_metrics = {.name = "metrics", .run = run};
