/* The rows of a process's lane in the page's timeline, and when each topic was recorded. */
#include "lib/report/page-writer.h"

enum {
    COUNTS = 1 << 0,
    SUMS = 1 << 1,
    MAXES = 1 << 2,
    STEPPED = 1 << 3, /* A point stands for a whole step, and is dated at its start. */
    TIMED = 1 << 4,   /* Each point says for how long its step was recorded. */
};

static const struct track {
    const char *name;
    nt_track track;
    nt_topic topic; /* It is NT_TOPICS if there is none. */
    unsigned parts;
} tracks[] = {
    {"requests", NT_TRACK_REQUESTS, NT_TOPIC_REQUESTS, COUNTS | STEPPED | TIMED},
    {"failures", NT_TRACK_FAILURES, NT_TOPIC_REQUESTS, COUNTS | STEPPED | TIMED},
    {"latency", NT_TRACK_LATENCY, NT_TOPIC_REQUESTS, COUNTS | SUMS | MAXES | STEPPED},
    {"cpu", NT_TRACK_CPU, NT_TOPICS, MAXES},
    {"pauses", NT_TRACK_PAUSES, NT_TOPIC_GC, COUNTS | SUMS | MAXES},
    {"exceptions", NT_TRACK_EXCEPTIONS, NT_TOPIC_EXCEPTIONS, COUNTS},
    {"locks", NT_TRACK_LOCKS, NT_TOPIC_LOCKS, COUNTS | SUMS | MAXES},
    {"heap", NT_TRACK_HEAP, NT_TOPIC_GC, MAXES},
    {"rss", NT_TRACK_RSS, NT_TOPICS, MAXES},
    {"threads", NT_TRACK_THREADS, NT_TOPICS, MAXES},
};

/* Where there are more breaks than points, those with little between them become one. */
static void put_breaks(nt_page_writer *writer, const nt_reported *reported, nt_topic topic,
                       size_t points) {
    const nt_coverage_log *log = &reported->coverage;
    nt_recorded recorded = nt_reported_recorded(reported, topic);
    nt_interval rest = reported->span;
    int64_t least = log->changes.count > points ? (rest.until - rest.from) / (int64_t)points : 0;
    bool joined = false;

    nt_json_open(&writer->json, NULL, '{');
    nt_json_text(&writer->json, "recorded", nt_recorded_name(recorded));
    nt_json_open(&writer->json, "breaks", '[');
    for (nt_interval off;
         recorded != NT_RECORDED_YES && nt_coverage_find_break(log, topic, rest, &off);) {
        nt_json_open(&writer->json, NULL, '[');
        nt_page_put_time(writer, NULL, off.from);
        rest.from = off.until;
        while (nt_coverage_find_break(log, topic, rest, &off) && off.from - rest.from < least) {
            rest.from = off.until;
            joined = true;
        }
        nt_page_put_time(writer, NULL, rest.from);
        nt_json_close(&writer->json, ']');
    }
    nt_json_close(&writer->json, ']');
    nt_json_bool(&writer->json, "joined", joined);
    nt_json_close(&writer->json, '}');
}

static nt_interval step_of(const nt_point *point, int64_t width) {
    int64_t from = point->time - nt_time_past(point->time, width);

    return (nt_interval){from, from + width};
}

/* Numbers of one kind are written together, because they compress best that way. */
static void put_column(nt_page_writer *writer, const char *key, const nt_reported *reported,
                       const struct track *track, const nt_series *series, unsigned part) {
    if (!(track->parts & part))
        return;
    nt_json_open(&writer->json, key, '[');
    for (size_t i = 0; i < series->points.count; i++) {
        const nt_point *point = &series->points.items[i];

        if (part == COUNTS) {
            nt_json_number(&writer->json, NULL, point->count);
        } else if (part == TIMED) {
            nt_interval step = step_of(point, nt_series_width(series));

            step.from = NT_MAX(step.from, reported->span.from);
            step.until = NT_MAX(step.from, NT_MIN(step.until, reported->span.until));
            nt_json_number(&writer->json, NULL,
                           (uint64_t)nt_coverage_time(&reported->coverage, track->topic, step) /
                               NT_MILLISECOND);
        } else if (part == MAXES && point->max == series->total.max) {
            nt_json_number(&writer->json, NULL, point->max);
        } else {
            nt_page_put_rounded(writer, part == SUMS ? point->sum : point->max);
        }
    }
    nt_json_close(&writer->json, ']');
}

static void put_track(nt_page_writer *writer, const nt_reported *reported,
                      const struct track *track, size_t points) {
    NT_CLEANUP(nt_series_deinit) nt_series series = {.points_max = (unsigned)points};
    nt_json *json = &writer->json;
    int64_t before = 0;

    json->out->failed |= nt_series_merge(&series, &reported->tracks[track->track]) < 0;
    if (track->parts & STEPPED)
        nt_series_coarsen(&series, NT_SECOND);
    nt_json_open(json, track->name, '{');
    if (track->topic != NT_TOPICS)
        nt_json_number(json, "topic", track->topic);
    nt_json_number(json, "width", (uint64_t)(nt_series_width(&series) / NT_MILLISECOND));
    nt_json_open(json, "gaps", '[');
    for (size_t i = 0; i < series.points.count; i++) {
        const nt_point *point = &series.points.items[i];
        int64_t time =
            track->parts & STEPPED ? step_of(point, nt_series_width(&series)).from : point->time;

        nt_page_put_time(writer, NULL, time - before);
        before = time - writer->origin - nt_time_past(time - writer->origin, NT_MILLISECOND);
    }
    nt_json_close(json, ']');
    put_column(writer, "counts", reported, track, &series, COUNTS);
    put_column(writer, "sums", reported, track, &series, SUMS);
    put_column(writer, "maxes", reported, track, &series, MAXES);
    put_column(writer, "timed", reported, track, &series, TIMED);
    nt_json_close(json, '}');
}

void nt_page_put_tracks(nt_page_writer *writer, const nt_reported *reported,
                        const nt_page_detail *detail) {
    nt_json_open(&writer->json, "topics", '[');
    for (nt_topic topic = 0; topic < NT_TOPICS; topic++)
        put_breaks(writer, reported, topic, detail->points);
    nt_json_close(&writer->json, ']');
    nt_json_open(&writer->json, "tracks", '{');
    for (size_t i = 0; i < NT_COUNT(tracks); i++)
        put_track(writer, reported, &tracks[i], detail->points);
    nt_json_close(&writer->json, '}');
}
