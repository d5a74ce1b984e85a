/* Lists of shell patterns: the ways in which people write one that would never match. */
#pragma once

#include "conf/section.h"

/* Like conf_type_list, but adds a warning for a list that is written in some other syntax. */
extern const conf_type conf_type_patterns;

/* For each pattern such as "App.dll" or "App.exe", adds the name that its process has: "App". */
int conf_patterns_add_process_names(conf_list *patterns);
