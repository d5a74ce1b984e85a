/*
 * The signature by which a ReadyToRun image identifies an instance of a generic method, or a method
 * of an instance of a generic type. Private to this folder.
 */
#pragma once

#include "lib/image/references.h"

/* Fails with -EBADMSG, with -E2BIG, or with -ENOTSUP for a kind of method that is not known. */
int nt_instance_skip(nt_cursor *signature);

/* Fills in all of an empty `method` but its extent. Errors are those of nt_r2r_lookup(). */
int nt_instance_name(nt_cursor signature, const nt_references *references, nt_named_method *method,
                     const nt_ecma **owner);
