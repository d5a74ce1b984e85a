/* The id that tells two hosts of one name apart. */
#pragma once

#include <stdbool.h>

#define NT_MACHINE_ID_SIZE 33

/* Whether `text` is 32 lowercase hexadecimal digits. */
bool nt_machine_id_valid(const char *text);

/* This host's id from /etc/machine-id or D-Bus's copy, or 32 zeros if it has none. */
void nt_machine_id_read(char out[NT_MACHINE_ID_SIZE]);
