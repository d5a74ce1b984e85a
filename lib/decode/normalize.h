/*
 * Turns a request's path into its route, and a statement into its shape. What is left groups well
 * and names no person. Text is UTF-8. Both functions take time in proportion to their input, append
 * at most their limit, and leave their own results as they are.
 */
#pragma once

#include "lib/base/buf.h"

/* A longer result is cut, and ends in "...". */
#define NT_ROUTE_MAX 256
#define NT_STATEMENT_MAX 2048

/*
 * Drops the query and the fragment, and replaces the segments that identify something:
 *
 *     {n}      digits, also with punctuation among them, as in a date or an IPv4 address
 *     {guid}   a GUID
 *     {hash}   16 or more hexadecimal digits
 *     {email}  anything with an @
 *     {id}     anything else with many digits, and what is long or reads like a random token
 *
 * A file's extension stays: "/img/42.png" gives "/img/{n}.png". A name made of letters, as in
 * "/users/ann", cannot be told from a fixed segment, and stays too.
 */
void nt_normalize_path(nt_buf *out, nt_span path);

/* The dialect decides how a statement quotes. */
typedef enum nt_sql_dialect {
    NT_SQL_POSTGRES, /* "name", E'\'', $tag$text$tag$; brackets hold subscripts. */
    NT_SQL_SERVER,   /* "name", [name], N'text'. */
    /*
     * Any database. Double quotes hold a literal where a value could stand. Where dialects
     * disagree on the end of a literal, the rest of the statement goes with it.
     */
    NT_SQL_UNKNOWN,
} nt_sql_dialect;

/*
 * Drops comments, puts one space for each run of white space, and "?" for each literal. A list of
 * nothing but literals and parameters after IN, VALUES or ARRAY becomes "(?)" or "[?]", and so do
 * many rows of them. Other parameters, such as $1 and @id, stay.
 */
void nt_normalize_statement(nt_buf *out, nt_span statement, nt_sql_dialect dialect);
