/* This is shared by the causes that are about calls that took longer than they used to. */
#pragma once

#include "lib/explain/cause.h"

/* Judges the calls of NT_BY_HTTP or of NT_BY_SQL. */
bool nt_slow_calls_judge(const nt_scene *scene, nt_case *found, nt_subject subject);
