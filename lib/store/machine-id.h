/* The machine id tells two hosts of one name apart. */
#pragma once

#include <stdbool.h>

#define NT_MACHINE_ID_SIZE 33

/* Returns whether `text` is 32 lowercase hexadecimal digits. */
bool nt_machine_id_valid(const char *text);

/* Reads this host's id from /etc/machine-id or D-Bus's copy. A host without one gets 32 zeros. */
void nt_machine_id_read(char out[NT_MACHINE_ID_SIZE]);
