/* The parts of OTLP over HTTP that need no connection: the headers to send, and the answers. */
#pragma once

#include "lib/base/error.h"
#include "lib/base/strings.h"

#define NT_OTLP_HEADERS_MAX 32
#define NT_OTLP_HEADER_SIZE_MAX (16 * NT_KIB)

/*
 * Appends a name and then a value for each header in a file. A line is "Name: value", or
 * "name=value,name=value" with percent-encoded values, as in OTEL_EXPORTER_OTLP_HEADERS, whose
 * assignment may stand there too. No error quotes the file.
 */
int nt_otlp_parse_headers(nt_span text, nt_strings *headers, nt_error *error);

/* Whether a URL has the port on which receivers usually speak gRPC, and not HTTP. */
bool nt_otlp_has_grpc_port(const char *url);

/* Whether the specification has a request with this status sent again. */
bool nt_otlp_is_retryable(long status);

typedef struct nt_otlp_answer {
    uint64_t rejected;
    nt_span message; /* It lies in the body, and may hold any bytes. */
} nt_otlp_answer;

/*
 * Reads the body of a success, for what it says of a partial one, or else that of a failure.
 * Returns false, with an empty answer, if the body is no such message.
 */
bool nt_otlp_parse_answer(nt_span body, bool success, nt_otlp_answer *answer);
