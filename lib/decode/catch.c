#include "lib/decode/catch.h"

#include "lib/decode/values.h"

/*
 * A name reads "instance void [Assembly] Namespace.Type+Nested::Method()". Since .NET 7 these types
 * end in "Impl". Each of their catch blocks either takes the application's exception or follows one
 * that did.
 */
#define DIAGNOSTICS "[Microsoft.AspNetCore.Diagnostics] Microsoft.AspNetCore.Diagnostics."
static const char *const middlewares[] = {DIAGNOSTICS "ExceptionHandlerMiddleware",
                                          DIAGNOSTICS "DeveloperExceptionPageMiddleware"};

static bool has_at(nt_span utf16, size_t at, const char *ascii) {
    for (; *ascii; ascii++, at += 2)
        if (at + 1 >= utf16.size || utf16.data[at] != (uint8_t)*ascii || utf16.data[at + 1])
            return false;
    return true;
}

bool nt_catch_is_by_middleware(const nt_metadata *metadata, nt_span payload) {
    static const char *const names[] = {"MethodName"};
    nt_value name;

    if (!nt_values_get(nt_layout_of(metadata).fields, payload, names, &name, 1) || !name.field)
        return false;
    for (size_t at = 0; at < name.bytes.size; at += 2)
        for (size_t i = 0; name.bytes.data[at] == '[' && i < NT_COUNT(middlewares); i++)
            if (has_at(name.bytes, at, middlewares[i]))
                return true;
    return false;
}
