/*
 * Decodes a payload by its fields, one value at a time, allocating nothing.
 *
 * Values come before the walk knows that the payload fits, so a caller that must not show half an
 * event takes back what it has written. The visitor may be NULL.
 */
#pragma once

#include "lib/nettrace/metadata.h"

typedef enum nt_value_kind {
    NT_VALUE_BOOL,     /* It is in `number`, as stored. */
    NT_VALUE_SIGNED,   /* It is in `integer`. */
    NT_VALUE_UNSIGNED, /* It is in `number`. Pointers count as such. */
    NT_VALUE_REAL,     /* It is in `real`. */
    NT_VALUE_FILETIME, /* It is in `integer`, in units of 100 ns since 1601. */
    NT_VALUE_UTF16,    /* A string, a character or an array of characters is in `bytes`. */
    NT_VALUE_UTF8,
    NT_VALUE_GUID,    /* It is in `bytes`. */
    NT_VALUE_DECIMAL, /* It is in `bytes`, as System.Decimal lies in memory. */
    NT_VALUE_BEGIN_OBJECT,
    NT_VALUE_END_OBJECT,
    NT_VALUE_BEGIN_ARRAY, /* `number` says how many elements follow. */
    NT_VALUE_END_ARRAY,
} nt_value_kind;

typedef struct nt_value {
    const nt_field *field; /* For an element of an array, this is the element type. */
    nt_value_kind kind;
    union {
        uint64_t number;
        int64_t integer;
        double real;
    };
    nt_span bytes; /* A value that is no object or array lies here in the payload. */
} nt_value;

/* A negative result ends the walk and becomes its result. */
typedef int (*nt_value_visitor)(void *context, const nt_value *value);

/* Returns how many bytes the fields took, or -EBADMSG if the payload is too short for them. */
int nt_payload_walk(nt_fields fields, nt_span payload, unsigned pointer_size,
                    nt_value_visitor visit, void *context);
