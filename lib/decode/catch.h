/*
 * ASP.NET Core's exception handler and its developer exception page end an exception's way and
 * answer in the application's place, so Hosting tells of no failure. The runtime's
 * ExceptionCatch/Start event does: it spells out the method that catches, so no symbols are needed.
 *
 * The event comes with the session of exceptions. On .NET 10 only those of the two middlewares are
 * stored, but the runtime writes all of them, so they count against the budget and
 * `exception_rate`. That adds about a quarter to the cost of a recorded throw.
 */
#pragma once

#include "lib/decode/layout.h"

/* Takes such an event, and returns whether one of those two middlewares has caught. */
bool nt_catch_is_by_middleware(const nt_metadata *metadata, nt_span payload);
