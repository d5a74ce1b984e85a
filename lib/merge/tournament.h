/*
 * Finds the entrant with the earliest time, again and again; of equal times, the one that entered
 * first. Entrants are the leaves of a tree, in the order of their entry, and each node above holds
 * the winner below it. A new time is played up one fixed path, so unlike in a heap no load waits
 * for a comparison, and nothing is branched on. A zeroed nt_tournament is empty and ready.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "lib/base/macros.h"

/* Whatever competes has one of these as a member. */
typedef struct nt_entrant {
    size_t leaf;
} nt_entrant;

typedef struct nt_match {
    int64_t time; /* It is INT64_MAX where there is nobody, so an entrant's must be less. */
    nt_entrant *winner;
} nt_match;

typedef struct nt_tournament {
    nt_match *nodes; /* The root is at 1, and the leaves begin at `leaves`. */
    size_t leaves;   /* This is a power of two. */
    size_t used;     /* This many leaves have had an entrant since the last rebuild. */
    size_t count;    /* This many still have one. */

    /* One that keeps winning is not played again before it reaches the runner-up's time. */
    bool streak;
    int64_t runner_up;
    int64_t time; /* This is the winner's time, which the nodes do not have during a streak. */
} nt_tournament;

void nt_tournament_deinit(nt_tournament *tournament);

/* Makes room for one more entrant. Returns false when out of memory. */
bool nt_tournament_reserve(nt_tournament *tournament);

void nt_tournament_enter(nt_tournament *tournament, nt_entrant *entrant, int64_t time);

/* Takes out the winner. */
void nt_tournament_retire(nt_tournament *tournament);

void nt_tournament_begin_streak(nt_tournament *tournament, int64_t time);

static inline nt_entrant *nt_tournament_winner(const nt_tournament *tournament) {
    return tournament->count ? tournament->nodes[1].winner : NULL;
}

static inline size_t nt_tournament_memory(const nt_tournament *tournament) {
    return 2 * tournament->leaves * sizeof(nt_match);
}

/* Puts `match` in a leaf and plays it up to the root. Returns the new winner. */
static inline nt_entrant *nt_tournament_play(nt_match *nodes, size_t node, nt_match match) {
    nodes[node] = match;
    while (node > 1) {
        nt_match other = nodes[node ^ 1];

        /* A tie goes to the left. */
        match.winner = other.time - (int64_t)(node & 1) < match.time ? other.winner : match.winner;
        match.time = NT_MIN(match.time, other.time);
        node /= 2;
        nodes[node] = match;
    }
    return match.winner;
}

/* Gives the winner a new time, which is not before its last. */
static inline void nt_tournament_advance(nt_tournament *tournament, nt_entrant *winner,
                                         int64_t time) {
    if (tournament->streak && time < tournament->runner_up) {
        tournament->time = time;
        return;
    }
    tournament->streak = false;
    if (nt_tournament_play(tournament->nodes, winner->leaf, (nt_match){time, winner}) == winner)
        nt_tournament_begin_streak(tournament, time);
}
