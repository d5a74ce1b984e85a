/* The beginning and the end of recording an app, and what the file is told about them. */
#pragma once

#include "daemon/process/app.h"

/* Gives a probed app its process in the merger, unless it has one. Explains a refusal. */
int attachment_begin(struct app *app, const conf_providers *providers, nt_error *error);

/* Once its sessions are gone. Harmless if it is not attached. */
void attachment_end(struct app *app);
