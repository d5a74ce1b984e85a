/*
 * The native libraries of one process, its program among them, and their debug files. A library is
 * read from its file, which all processes share. If that cannot be had, as when an upgrade has
 * removed it before the attach, it is read from the process's memory.
 *
 * A debug file serves only the process for which it was found, since another may have planted it.
 *
 * It is looked for once, when the library is first seen in the process. It counts only if it has
 * the library's build id, or for a library without one, the checksum in its .gnu_debuglink.
 */
#pragma once

#include "daemon/inspector/space.h"
#include "lib/native/unwinder.h"

struct libraries {
    struct files *files;
    const int *memory_fd;
    nt_list all; /* those that are loaded, or lately were */
    size_t count;
};

void libraries_init(struct libraries *libraries, struct files *files, const int *memory_fd);
void libraries_deinit(struct libraries *libraries);

/* Finds the libraries of a new map, and notes them in its sources. */
void libraries_update(struct libraries *libraries, struct space *space, int64_t time);

/* Appends a wanted_file for each whose debug file is yet to be looked for. */
void libraries_put_wanted(const struct libraries *libraries, nt_buf *body);

/* Takes the connector's answer, if the file belongs to the library. Leaves `fd` open. */
void libraries_add_debug(struct libraries *libraries, const struct supplied_debug *debug, int fd);

/*
 * Says what code `mapping` has at `address`, for a sample taken after that time. Returns false if
 * that is not known, as when the process has unloaded the library since the map.
 */
bool libraries_find_code(struct libraries *libraries, const struct mapping *mapping,
                         uint64_t address, int64_t taken_after, nt_code *code);

/* As nt_library_find(), but for an address as samples have it. */
bool libraries_find_function(const struct libraries *libraries, uint64_t address,
                             nt_native_function *function, nt_buf *name);

/* Forgets those that were unloaded long enough ago. */
void libraries_tidy(struct libraries *libraries, int64_t time);
