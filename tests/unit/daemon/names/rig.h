/*
 * A namer and an inspector in one process, joined by real sockets, with the rig as the connector.
 * Every process is the same made-up one: the runtime of lib/clr's tests, and one precompiled
 * assembly with the method Shop.Cart.Open.
 */
#pragma once

#include "daemon/inspector/inspector.h"
#include "daemon/names/namer.h"
#include "daemon/names/naming.h"
#include "tests/unit/lib/clr/memory.h"

#define RIG_IMAGE_BASE UINT64_C(0x7e0000000000)
#define RIG_PRECOMPILED (RIG_IMAGE_BASE + 0x200)
#define RIG_HOLD_BACK (500 * NT_MILLISECOND)
#define RIG_PROCESSES 2

struct rig {
    /* These may be changed at any time. */
    bool deny_memory;
    bool hide_image; /* It is not mapped yet. */
    bool inspector_stalls;
    int32_t failure; /* for the connector to answer with */

    unsigned maps, descriptors, lookups; /* so far */

    uv_loop_t loop;
    struct link link;
    conf_limits limits;
    conf config;
    struct recorder recorder;
    struct namer namer;
    struct inspector inspector;
    int connector_fd, inspector_fd;

    memory memory;
    sample sample;
    int memory_fd, image_fd;
    struct file_id image_id;

    nt_dict registry;
    nt_name_pool pool;
    nt_process *processes[RIG_PROCESSES];
    struct naming *namings[RIG_PROCESSES]; /* NULL until rig_attach() */
};

struct rig *rig_new(unsigned major);

/* For NT_CLEANUP. */
void rig_free(struct rig **pointer);

/* Begins a process's naming, and runs. */
struct naming *rig_attach(struct rig *rig, size_t index);

/* Passes messages until there are none. */
void rig_run(struct rig *rig);

/* Ticks each naming and runs. Returns the earliest time that any held the merge at. */
int64_t rig_tick(struct rig *rig);

/* Ends the inspector, and starts another. */
void rig_restart(struct rig *rig);

/* Delivers a message as if the inspector had sent it. */
void rig_answer(struct rig *rig, const struct message *message);

/* What the first process's streams show. `event_id` is one of the runtime's. */
void rig_see_address(struct rig *rig, uint64_t address);
void rig_see_event(struct rig *rig, uint32_t event_id, nt_span payload);
