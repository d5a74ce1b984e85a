#include "lib/merge/tournament.h"

#include <string.h>

#define LEAVES_MIN 4

/* A tree is made smaller once its entrants would fit in it this many times. */
#define SPARSE 16

static const nt_match nobody = {INT64_MAX, NULL};

void nt_tournament_deinit(nt_tournament *tournament) {
    free(tournament->nodes);
    *tournament = (nt_tournament){0};
}

void nt_tournament_begin_streak(nt_tournament *tournament, int64_t time) {
    const nt_match *nodes = tournament->nodes;
    int64_t runner_up = INT64_MAX;

    for (size_t node = nodes[1].winner->leaf; node > 1; node /= 2)
        runner_up = NT_MIN(runner_up, nodes[node ^ 1].time);
    tournament->streak = true;
    tournament->runner_up = runner_up;
    tournament->time = time;
}

static void end_streak(nt_tournament *tournament) {
    if (!tournament->streak)
        return;

    nt_entrant *winner = nt_tournament_winner(tournament);
    nt_tournament_play(tournament->nodes, winner->leaf, (nt_match){tournament->time, winner});
    tournament->streak = false;
}

/* A third stays free, so that rebuilding costs each entrant a few steps on average. */
static size_t leaves_for(size_t count) {
    size_t leaves = LEAVES_MIN;

    while (leaves <= count + count / 2)
        leaves *= 2;
    return leaves;
}

/* Closes the gaps between the entrants. There must be memory for `leaves`, and for the old tree. */
static void rebuild(nt_tournament *tournament, size_t leaves) {
    nt_match *nodes = tournament->nodes;
    nt_match *old = nodes + tournament->leaves;
    size_t count = 0;

    for (size_t i = 0; i < tournament->used; i++)
        if (old[i].winner)
            old[count++] = old[i];
    memmove(nodes + leaves, old, count * sizeof(*old));
    for (size_t node = leaves; node < leaves + count; node++)
        nodes[node].winner->leaf = node;
    for (size_t node = leaves + count; node < 2 * leaves; node++)
        nodes[node] = nobody;
    for (size_t node = leaves - 1; node; node--)
        nodes[node] = nodes[2 * node + (nodes[2 * node + 1].time < nodes[2 * node].time)];
    tournament->leaves = leaves;
    tournament->used = count;
}

static bool resize(nt_tournament *tournament, size_t leaves) {
    nt_match *nodes = realloc(tournament->nodes, 2 * leaves * sizeof(*nodes));

    if (nodes)
        tournament->nodes = nodes;
    return nodes != NULL;
}

bool nt_tournament_reserve(nt_tournament *tournament) {
    if (tournament->used < tournament->leaves)
        return true;

    size_t leaves = NT_MAX(leaves_for(tournament->count), tournament->leaves);
    if (leaves > tournament->leaves && !resize(tournament, leaves))
        return false;
    end_streak(tournament);
    rebuild(tournament, leaves);
    return true;
}

void nt_tournament_enter(nt_tournament *tournament, nt_entrant *entrant, int64_t time) {
    end_streak(tournament);
    entrant->leaf = tournament->leaves + tournament->used++;
    tournament->count++;
    nt_tournament_play(tournament->nodes, entrant->leaf, (nt_match){time, entrant});
}

void nt_tournament_retire(nt_tournament *tournament) {
    nt_tournament_play(tournament->nodes, nt_tournament_winner(tournament)->leaf, nobody);
    tournament->streak = false;
    if (--tournament->count < tournament->leaves / SPARSE) {
        rebuild(tournament, leaves_for(tournament->count));
        resize(tournament, tournament->leaves);
    }
}
