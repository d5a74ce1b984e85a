#include "lib/explain/judge.h"

#include "lib/explain/chain.h"

/* Chaining takes time by the square of this. */
#define CASES_MAX 10000

/* What ended this long before the range can still be the cause of something in it. */
#define MARGIN (15 * NT_SECOND)

/* An instant, such as a crash, is judged with this much of the time before it. */
#define BEFORE_INSTANT (10 * NT_SECOND)

/* An incident began with a deploy if it did this soon after the new process. */
#define DEPLOY_MAX (30 * NT_SECOND)

/* An incident says so if its normal is shorter than this. */
#define NORMAL_SURE 5.0

/* A slow route or call that is not seen for this long is over. */
#define BREAK (5 * NT_SECOND)

static void scene_deinit(nt_scene *scene) {
    nt_sum_deinit(&scene->during);
    nt_sum_deinit(&scene->normal);
    nt_sum_deinit(&scene->earlier);
}

/* Adds what looks at the threads found. They are rare, so `span` is wider than that of the sum. */
static int add_looks(const nt_timeline *timeline, nt_interval span, bool usual_only, nt_sum *sum) {
    NT_CLEANUP(nt_sum_deinit) nt_sum looks = {0};
    int r = nt_timeline_sum(timeline, span, usual_only, NT_LOOK_SUBJECTS, &looks);

    sum->figures[NT_LOOKS] = looks.figures[NT_LOOKS];
    for (size_t i = 0; r >= 0 && i < looks.count; i++)
        r = nt_sum_tally(sum, &looks.tallies[i], 1, NT_NAMES_IN_SUM);
    return r;
}

static int set_scene(nt_scene *scene) {
    const nt_timeline *timeline = &scene->observed->timeline;
    unsigned subjects = NT_ALL_SUBJECTS & ~NT_LOOK_SUBJECTS;
    nt_interval span = scene->span;

    if (span.from == span.until)
        span = (nt_interval){span.from - BEFORE_INSTANT, span.until + NT_SECOND};

    const nt_interval around = {span.from - NT_LOOK_MARGIN,
                                span.until + (scene->overtaken ? 0 : NT_LOOK_MARGIN)};
    const nt_interval before = {around.from - NT_NORMAL_MAX, around.from};
    int r = nt_signs_normal(scene->observed, span.from, subjects,
                            scene->absolute ? &scene->earlier : &scene->normal);
    if (r < 0 || nt_timeline_sum(timeline, span, false, subjects, &scene->during) < 0 ||
        add_looks(timeline, around, false, &scene->during) < 0 ||
        (nt_scene_has_normal(scene) && add_looks(timeline, before, true, &scene->normal) < 0))
        return -ENOMEM;
    scene->inherited = r && !scene->absolute;
    for (const nt_tally *route = NULL; (route = nt_sum_next(&scene->during, NT_BY_ROUTE, route));) {
        double recorded = scene->during.figures[NT_ON_REQUESTS];

        scene->slowness += nt_ratio(nt_signs_slowness(route, &scene->normal, false), recorded);
        scene->new_slowness += nt_ratio(nt_signs_slowness(route, &scene->normal, true), recorded);
    }
    return 0;
}

static void note_origin(nt_case *found, const nt_scene *scene) {
    const nt_observed *origin = found->origin ?: scene->observed;
    const char *version = nt_observed_version(origin);
    const char *before = nt_signs_deployed_over(origin);
    int64_t age = found->incident.span.from - origin->reported->started;
    double normal = scene->normal.figures[NT_ON_ANY];

    if (scene->earlier.figures[NT_ON_ANY] > 0)
        nt_case_note(found, "It is no clear change from before, but it passes a fixed limit.");
    else if (scene->absolute)
        nt_case_note(found, "No healthy time was seen before it, so it is judged by fixed limits.");
    if (scene->inherited && scene->sign != NT_SIGNS)
        nt_case_note(found, "Normal is that of the service's process before this one.");
    if (scene->sign != NT_SIGNS && nt_scene_has_normal(scene) && normal < NORMAL_SURE)
        nt_case_note(found, "Normal rests on only %s, which may hold the fault's onset.",
                     nt_say_time(normal).text);
    if (!before)
        return;

    /* A deploy is not to blame for what was no change, or for what others do to the host. */
    if (age > DEPLOY_MAX || scene->absolute || found->kind == nt_kind_cpu_wait) {
        nt_case_note(found, "Version %s had replaced %s, %s before.", version, before,
                     nt_say_time(nt_seconds(age)).text);
        return;
    }
    found->incident.version = version;
    nt_case_say(found, " It began with the deploy of version %s, which replaced %s.", version,
                before);
}

/* Returns until when the slowest route or call of an overtaken episode stayed slow. */
static int64_t follow_slowest(const nt_scene *scene) {
    nt_subject subject = scene->sign == NT_SIGN_SLOW_ROUTE  ? NT_BY_ROUTE
                         : scene->sign == NT_SIGN_SLOW_HTTP ? NT_BY_HTTP
                                                            : NT_BY_SQL;
    const nt_tally *slowest = nt_scene_slowest(scene, subject, true);
    const nt_timeline *timeline = &scene->observed->timeline;
    int64_t until = scene->span.until;

    for (size_t i = 0; slowest && i < timeline->slots.count; i++) {
        const nt_slot *slot = &timeline->slots.items[i];
        const nt_tally *tally = nt_sum_find(&slot->sum, subject, slowest->name);

        if (slot->span.until > until && slot->span.from <= until + BREAK &&
            nt_signs_slowness(tally, &scene->normal, true) > 0)
            until = slot->span.until;
    }
    return until;
}

static bool is_asked_about(const nt_observed *observed) {
    const nt_explanation *narrow = observed->host->narrow;

    for (size_t i = 0; narrow && i < narrow->incidents.count; i++)
        if (narrow->incidents.items[i].process->identity.pid ==
            nt_observed_process(observed)->identity.pid)
            return true;
    return !narrow;
}

static int ask(nt_kind kind, const nt_scene *scene, nt_cases *cases) {
    const nt_reported *reported = scene->observed->reported;
    const nt_cause *cause = nt_cause_of(kind);
    nt_case found = {
        .incident = {.process = reported->process,
                     .span = {NT_MAX(scene->span.from, reported->span.from),
                              NT_MIN(scene->span.until, reported->span.until)},
                     .ongoing = nt_observed_ends_by(scene->observed, scene->span.until),
                     .is_growth = NT_KINDS_OF_GROWTH & (1U << kind),
                     .is_steady = scene->absolute,
                     .kind = nt_kind_name(kind),
                     .view = cause->view},
        .kind = kind,
        .observed = scene->observed,
        .explains = cause->explains,
        .absolute = scene->absolute,
    };
    nt_incident *incident = &found.incident;

    incident->span.until = NT_MAX(incident->span.until, incident->span.from);

    /* Another tool's trace has its samples where the daemon's has CPU samples and snapshots. */
    if (!reported->coverage.stated &&
        (strcmp(cause->view, "cpu") == 0 || strcmp(cause->view, "threads") == 0))
        incident->view = "top";

    bool stands = cause->judge(scene, &found);
    if (stands) {
        nt_case_describe_felt(&found, scene);
        note_origin(&found, scene);
        found.lasted_until = scene->overtaken ? follow_slowest(scene) : 0;
        found.is_asked_about = is_asked_about(scene->observed);
        incident->may_lie_elsewhere |= found.call != NULL;
    }

    bool failed = incident->summary.failed || incident->felt.failed || incident->undecided.failed;
    if (!failed && stands && NT_ARRAY_PUSH(cases, found))
        return 0;
    nt_incident_deinit(incident);
    return failed || stands ? -ENOMEM : 0;
}

/* Asks the one cause whose fact this is, or for NT_KINDS all that judge its sign. */
static int judge_scene(nt_scene model, nt_kind only, nt_cases *cases) {
    NT_CLEANUP(scene_deinit) nt_scene scene = model;

    if (nt_overlap(scene.span, scene.observed->host->range) < -MARGIN || cases->count >= CASES_MAX)
        return 0;

    int r = set_scene(&scene);
    for (nt_kind kind = 0; r >= 0 && kind < NT_KINDS; kind++)
        if (kind == only || (nt_cause_of(kind)->signs & NT_SIGN(scene.sign)))
            r = ask(kind, &scene, cases);
    return r;
}

static int judge_process(nt_observed *observed, nt_cases *cases) {
    nt_sign_episodes episodes = {0};
    nt_interval span;
    int r = nt_signs_find(observed, &episodes);

    for (size_t i = 0; r >= 0 && i < episodes.count; i++) {
        const nt_sign_episode *episode = &episodes.items[i];

        r = judge_scene((nt_scene){observed, episode->span, episode->sign,
                                   .absolute = episode->absolute, .overtaken = episode->overtaken},
                        NT_KINDS, cases);
    }
    free(episodes.items);
    for (nt_kind kind = 0; kind < NT_KINDS; kind++) {
        const nt_cause *cause = nt_cause_of(kind);

        for (size_t i = 0; r >= 0 && cause->find && cause->find(observed, i, &span); i++)
            r = judge_scene((nt_scene){observed, span, NT_SIGNS, .index = i}, kind, cases);
    }
    return r;
}

int nt_judge_alone(nt_observed *observed, nt_suspects *suspects) {
    NT_CLEANUP(nt_explanation_deinit) nt_explanation explanation = {0};
    NT_CLEANUP(nt_cases_deinit) nt_cases cases = {0};

    if (judge_process(observed, &cases) < 0)
        return -ENOMEM;
    for (size_t i = 0; i < cases.count; i++)
        cases.items[i].is_asked_about = true;
    if (nt_chain_cases(&cases, observed->host->range, &explanation) < 0)
        return -ENOMEM;
    for (size_t i = 0; i < explanation.incidents.count; i++) {
        const nt_incident *incident = &explanation.incidents.items[i];
        const nt_suspect suspect = {incident->span, incident->is_growth, incident->is_steady};

        if (!NT_ARRAY_PUSH(suspects, suspect))
            return -ENOMEM;
    }
    return 0;
}

/* The notes of a second reading are still about the processes that were chosen. */
static int add_notes(const nt_host *host, nt_explanation *explanation) {
    const nt_explanation *narrow = host->narrow;

    if (!narrow)
        return nt_judge_scope(host, explanation) ?: nt_judge_steady(host, explanation);
    explanation->span = narrow->span;
    explanation->processes = narrow->processes;
    explanation->incomplete = narrow->incomplete || host->shared.damaged;
    for (size_t i = 0; i < narrow->notes.count; i++)
        if (nt_strings_add(&explanation->notes, nt_span_of(narrow->notes.items[i])) < 0)
            return -ENOMEM;
    return nt_strings_add(&explanation->notes,
                          nt_span_of("The other processes were searched for a cause too."));
}

int nt_judge_host(nt_host *host, nt_explanation *explanation) {
    NT_CLEANUP(nt_cases_deinit) nt_cases cases = {0};

    explanation->stacks = &host->shared.stacks;
    for (size_t i = 0; i < host->processes.count; i++)
        if (judge_process(host->processes.items[i], &cases) < 0)
            return -ENOMEM;
    if (nt_chain_cases(&cases, host->range, explanation) < 0 || add_notes(host, explanation) < 0)
        return -ENOMEM;
    if (cases.count < CASES_MAX)
        return 0;
    explanation->incomplete = true;
    return nt_strings_add(&explanation->notes,
                          nt_span_of("There was too much to judge, so the processes that started "
                                     "last were left out. Choose a shorter range."));
}
