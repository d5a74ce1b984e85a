#include "lib/report/process.h"

enum {
    SUMMARY,
    FINDINGS,
    TOPICS
};

static const nt_form forms[] = {
    [SUMMARY] = {NT_FORM_SUMMARY,
                 NULL,
                 "Services",
                 {
                     {"stopped_ms", "GC pauses", NT_CELL_DURATION},
                     {"max_pause_ms", "Longest", NT_CELL_DURATION},
                     {"max_heap_bytes", "Peak heap", NT_CELL_BYTES},
                     {"thrown", "Exceptions", NT_CELL_COUNT},
                     {"wait_ms", "Lock waits", NT_CELL_DURATION},
                     {"starvations", "Starved", NT_CELL_COUNT},
                     {"max_cpu_share", "Peak CPU", NT_CELL_SHARE},
                     {"max_rss_bytes", "Peak RSS", NT_CELL_BYTES},
                     {"recorded", "Recorded", NT_CELL_TEXT},
                 }},
    [FINDINGS] = {NT_FORM_CHRONICLE,
                  "findings",
                  "What stands out",
                  {
                      {"time", "Time", NT_CELL_TIME},
                      {"until", NULL, NT_CELL_TIME},
                      {"kind", NULL, NT_CELL_TEXT},
                      {"routine", NULL, NT_CELL_FLAG},
                      {"text", "What", NT_CELL_TEXT},
                  }},
    [TOPICS] = {NT_FORM_LISTED,
                "views",
                NULL,
                {
                    {"view", NULL, NT_CELL_TEXT},
                    {"recorded", NULL, NT_CELL_TEXT},
                    {"recorded_ms", NULL, NT_CELL_DURATION},
                }},
};

static nt_cell figure(const nt_reported *reported, nt_topic topic, uint64_t number) {
    return nt_cell_as_recorded(nt_reported_recorded(reported, topic), nt_cell_number(number));
}

/* Gives one verdict for the four topics that the summary has figures for. */
static nt_recorded recorded_together(const nt_reported *reported) {
    static const nt_topic others[] = {NT_TOPIC_EXCEPTIONS, NT_TOPIC_LOCKS, NT_TOPIC_THREAD_POOL};
    nt_recorded recorded = nt_reported_recorded(reported, NT_TOPIC_GC);

    for (size_t i = 0; i < NT_COUNT(others); i++)
        if (nt_reported_recorded(reported, others[i]) != recorded)
            return NT_RECORDED_PARTLY;
    return recorded;
}

static void tabulate_summary(const nt_reported *reported, nt_section *section) {
    const nt_series *tracks = reported->tracks;
    const nt_point *heap = &tracks[NT_TRACK_HEAP].total;
    const nt_point *cpu = &tracks[NT_TRACK_CPU].total;
    const nt_point *rss = &tracks[NT_TRACK_RSS].total;

    NT_ROW(section, SUMMARY, figure(reported, NT_TOPIC_GC, tracks[NT_TRACK_PAUSES].total.sum),
           figure(reported, NT_TOPIC_GC, tracks[NT_TRACK_PAUSES].total.max),
           nt_cell_if(heap->count, nt_cell_number(heap->max)),
           figure(reported, NT_TOPIC_EXCEPTIONS, tracks[NT_TRACK_EXCEPTIONS].total.count),
           figure(reported, NT_TOPIC_LOCKS, tracks[NT_TRACK_LOCKS].total.sum),
           figure(reported, NT_TOPIC_THREAD_POOL, tracks[NT_TRACK_STARVATION].total.count),
           nt_cell_if(cpu->count, nt_cell_share(cpu->max, NT_TRACK_CPU_CORE)),
           nt_cell_if(rss->count, nt_cell_number(rss->max)),
           nt_cell_text(nt_recorded_name(recorded_together(reported))));
}

static void tabulate(const nt_reported *reported, const void *state NT_UNUSED,
                     nt_section *section) {
    tabulate_summary(reported, section);
    for (size_t i = 0; i < reported->findings.list.count; i++) {
        const nt_finding *finding = &reported->findings.list.items[i];

        NT_ROW(section, FINDINGS, nt_cell_time(finding->span.from),
               nt_cell_time(finding->span.until), nt_cell_text(finding->kind),
               nt_cell_number(finding->routine), nt_cell_text(finding->text));
    }
    for (size_t i = 0; i < NT_VIEW_COUNT; i++) {
        const nt_view *view = nt_views[i];
        nt_recorded recorded = nt_reported_recorded(reported, view->topic);

        if (view->things)
            NT_ROW(section, TOPICS, nt_cell_text(view->name),
                   nt_cell_text(nt_recorded_name(recorded)),
                   nt_cell_if(recorded != NT_RECORDED_UNKNOWN,
                              nt_cell_number(nt_reported_time(reported, view->topic))));
    }
}

const nt_view nt_view_overview = {
    .name = "overview",
    .forms = forms,
    .form_count = NT_COUNT(forms),
    .caveat = "Peak RSS is a lower bound: the last moments of a process may not have been read.",
    .tabulate = tabulate,
};
