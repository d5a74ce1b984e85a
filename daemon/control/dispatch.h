/* From a client's line to the command that it names, and from that command's result to a line. */
#pragma once

#include "daemon/control/request.h"

/* Each appends the answer's line to `out` once there is one, and then leaves `request` idle. */
void dispatch_begin(struct request *request, struct control_state *control,
                    const struct access_claim *claim, nt_span line, nt_buf *out);
void dispatch_resume(struct request *request, nt_buf *out);
void dispatch_abandon(struct request *request, nt_buf *out);

/*
 * Takes the first step of dispatch_begin(), which needs no daemon: it fills in `body` and
 * `command`.
 */
int dispatch_parse(struct request *request, nt_span line);

/* Appends the answer to something that never became a request. */
void dispatch_put_error(nt_buf *out, int code, const nt_error *error);
