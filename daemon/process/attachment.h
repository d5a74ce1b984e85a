/* The beginning and the end of recording an app, and what the file is told about them. */
#pragma once

#include "daemon/process/app.h"

/* Whether a probed app's runtime is one that is recorded only if the configuration says so. */
bool attachment_too_old(const struct app *app);

/* Whether [limits] processes leaves room for it, and for its user. */
bool attachment_has_room(const struct app *app);

/* Gives a probed app its process in the merger, unless it has one. Explains a refusal. */
int attachment_begin(struct app *app, const conf_providers *providers, nt_error *error);

/* Once its sessions are gone. Harmless if it is not attached. */
void attachment_end(struct app *app);
