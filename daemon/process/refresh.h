/*
 * Keeping an app's method names up. A long session hears of methods as they load, but a runtime
 * lists those from before, and the extent of precompiled ones, only when a session stops. So a
 * short session is stopped at attach, and again when stacks show addresses without an exact name.
 *
 * Such a rundown costs the application up to a few hundred milliseconds of one thread, so they grow
 * rarer with each one, and no two processes begin theirs in the same tick.
 */
#pragma once

#include "daemon/process/session.h"

/* The long session. Its providers are static. */
struct session_plan refresh_names_plan(void);

void refresh_tick(struct app *app, int64_t time);

/*
 * While other sessions run, a runtime goes on preparing the events of one that has stopped, until
 * the next session that names its provider. After an exception storm was shed, that left .NET 10 at
 * 39% of its throughput. So this has a session begun and ended that asks for nothing.
 */
void refresh_reset(struct app *app, const conf_providers *stopped);

/* The short session has ended; `complete` if its rundown came whole. */
void refresh_done(struct app *app, bool complete);
