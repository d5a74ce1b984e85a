/*
 * Opens the files that a process has mapped. The process chooses its paths, links and descriptors,
 * so they only suggest where to look: a file counts if it is regular and is the very one that the
 * kernel lists for the mapping. Everything here can block, so it is for jobs.
 */
#pragma once

#include "daemon/connector/maps.h"
#include "daemon/connector/protocol.h"
#include "lib/base/dict.h"

struct mapped {
    int proc_fd; /* borrowed */
    int root_fd;
    nt_dict descriptors; /* the process's, by path; listed when first needed */
    bool listed;
    uint64_t stat_device, maps_device; /* The last pair that proved to be one file system. */
};

void mapped_init(struct mapped *mapped, int proc_fd);
void mapped_deinit(struct mapped *mapped);

/* Returns an O_PATH descriptor of the mapping's file, or -ENOENT. */
int mapped_find(struct mapped *mapped, const struct maps_line *line, struct file_id *id);

/* Opens what mapped_find() gave for reading. -ENOEXEC if it is not a program or a library. */
int mapped_open(int path_fd);

/* `fd` is open for reading until this returns. A negative result ends the search. */
typedef int mapped_found_fn(void *context, const struct file_id *id, int fd);

/*
 * Opens the portable PDBs beside the mapping's file, which `fd` from mapped_open() is: the one of
 * the same name for an assembly, and all for a program, which may be a single-file application.
 * Each is a regular file in the very folder, and on the very mount, that holds the mapped file.
 * Returns the negative result of `found`, or zero.
 */
int mapped_find_pdbs(struct mapped *mapped, const struct maps_line *line, int fd,
                     mapped_found_fn *found, void *context);

/*
 * Opens what may be the debug file of the mapping's file, where debuggers look: by its build id in
 * the process's root or else in ours, and by its link. Each is a regular file that starts as ELF
 * does. Returns as above.
 */
int mapped_find_debug(const struct mapped *mapped, const struct maps_line *line,
                      const struct wanted_file *wanted, mapped_found_fn *found, void *context);
