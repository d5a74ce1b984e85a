/*
 * The version of an application, from its entry assembly: "1.4.2@5e1c77ab". The first part is the
 * informational version, or else the assembly's. Many applications leave that at 1.0.0, so the
 * second part is the start of the module's MVID, which differs whenever the code does.
 */
#pragma once

#include "lib/base/buf.h"
#include "lib/image/ecma.h"

/* The first part is cut to this many bytes. It usually ends with a commit's hash. */
#define NT_VERSION_TEXT_MAX 100

/* Appends it, unchecked as text. Appends nothing, and returns false, if this is no assembly. */
bool nt_version_put(nt_buf *out, const nt_ecma *ecma);
