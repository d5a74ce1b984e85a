/*
 * Names of methods as their author would write them, made from the runtime's spelling alone:
 *
 *     Shop.Orders+<TotalAsync>d__0.MoveNext           Shop.Orders.TotalAsync
 *     Shop.Orders+<>c.<Load>b__3_0                    Shop.Orders.Load.lambda#1
 *     Shop.Orders.<Load>g__Parse|3_1                  Shop.Orders.Load.Parse
 *     Program.<Main>$                                 Program.Main
 *     Shop.Cache`2[System.__Canon,System.Int32].Get   Shop.Cache<T1, int>.Get
 *     Shop.Orders+total@5.MoveNext (F#)               Shop.Orders.total
 *     Shop.Orders+prices@14-1.Invoke (F#)             Shop.Orders.prices.lambda@14
 *
 * A name of a malformed or unknown shape, such as Visual Basic's, is appended as it is.
 * Different methods may read alike, as overloads do. Valid UTF-8 stays valid, but is not escaped.
 */
#pragma once

#include "lib/runtime/method.h"

/* Appends the name, without parameters. */
void nt_readable_method(nt_buf *out, const nt_method_parts *method);

/* Appends a type's name in the same way: "Shop.Cache<string, int[]>", or "byte[]". */
void nt_readable_type(nt_buf *out, nt_span name);

/* Whether the method is part of what a compiler has made of an async method or an iterator. */
bool nt_readable_is_state_machine(const nt_method_parts *method);
