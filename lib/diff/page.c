#include "lib/diff/page.h"

#include <math.h>

#include "lib/diff/flame.h"
#include "lib/report/page-writer.h"
#include "lib/report/page.h"
#include "lib/report/wording.h"

/* Lighter stacks are drawn as one, so that a service, and the page, have at most so many. */
#define SERVICE_STACKS_MAX 5000
#define PAGE_STACKS_MAX 50000

static void put_real(nt_json *json, const char *key, double real) {
    nt_buf_printf(nt_json_value(json, key), "%.5g", isfinite(real) ? real : 0);
}

/* A stack is its two weights, and the texts of its frames from the outermost. */
static void put_stack(nt_page_writer *writer, const double *weights, const char *frames) {
    nt_json *json = &writer->json;

    nt_json_open(json, NULL, '[');
    put_real(json, NULL, weights[NT_BASE]);
    put_real(json, NULL, weights[NT_AFTER]);
    while (*frames) {
        nt_span name = {(const uint8_t *)frames, strcspn(frames, ";")};

        nt_json_number(json, NULL, nt_page_text(writer, name));
        frames += name.size + (frames[name.size] == ';');
    }
    nt_json_close(json, ']');
}

static void put_service(nt_page_writer *writer, const nt_diff *diff,
                        const nt_diff_service *service) {
    NT_CLEANUP(nt_diff_flame_deinit) nt_diff_flame flame;
    NT_CLEANUP(nt_buf_deinit) nt_buf name = {0};
    nt_json *json = &writer->json;
    double least = 0, others[NT_SIDES] = {0};

    json->out->failed |= nt_diff_flame_init(&flame, diff, service) < 0;
    for (const nt_diff_stack *each = NULL; (each = nt_dict_next(&flame.stacks, each));)
        least += each->weights[NT_BASE] + each->weights[NT_AFTER];
    least *= fmax(1.0 / SERVICE_STACKS_MAX, (double)diff->services.count / PAGE_STACKS_MAX);

    nt_json_open(json, NULL, '{');
    nt_text_printable(&name, nt_span_of(service->name));
    if (service->place) {
        nt_buf_put_text(&name, NT_PLACE_JOINT);
        nt_text_printable(&name, nt_span_of(service->place));
    }
    nt_json_drain(json, "name", &name);
    nt_json_text(json, "what", flame.is_cpu ? "CPU time" : "Time in managed code");
    nt_json_text(json, "per", service->per_request ? "request" : "second");
    put_real(json, "exposure", flame.exposure);
    put_real(json, "baseSample", flame.sample[NT_BASE]);
    put_real(json, "afterSample", flame.sample[NT_AFTER]);
    nt_json_open(json, "stacks", '[');
    for (const nt_diff_stack *each = NULL; (each = nt_dict_next(&flame.stacks, each));) {
        if (each->weights[NT_BASE] + each->weights[NT_AFTER] >= least) {
            put_stack(writer, each->weights, nt_side_name(each));
        } else {
            others[NT_BASE] += each->weights[NT_BASE];
            others[NT_AFTER] += each->weights[NT_AFTER];
        }
    }
    if (others[NT_BASE] + others[NT_AFTER] > 0)
        put_stack(writer, others, NT_FRAME_OTHER);
    nt_json_close(json, ']');
    nt_json_close(json, '}');
}

int nt_diff_render_page(nt_buf *out, const nt_diff *diff, size_t limit, const nt_look *look) {
    NT_CLEANUP(nt_result_deinit) nt_result result = {0};
    NT_CLEANUP(nt_buf_deinit) nt_buf data = {0};
    NT_CLEANUP(nt_buf_deinit) nt_buf span = {0};
    NT_CLEANUP(nt_page_writer_deinit) nt_page_writer writer = {.json.out = &data};
    nt_json *json = &writer.json;

    if (nt_diff_result(diff, limit, &result) < 0)
        return -ENOMEM;
    nt_json_open(json, NULL, '{');
    nt_diff_put_span(&span, diff->sides[NT_AFTER], look);
    nt_buf_put_text(&span, ", against the base ");
    nt_diff_put_span(&span, diff->sides[NT_BASE], look);
    nt_json_drain(json, "span", &span);
    nt_json_open(json, "processes", '[');
    for (size_t i = 0; i < diff->services.count; i++)
        put_service(&writer, diff, &diff->services.items[i]);
    nt_json_close(json, ']');
    nt_json_key(json, nt_span_of("diff"));
    nt_page_put_result(&writer, &result, look, UINT16_MAX);
    nt_page_put_tables(&writer);
    nt_json_close(json, '}');
    return data.failed ? -ENOMEM : nt_page_wrap(out, nt_buf_span(&data));
}
