/*
 * Which files a process has mapped, and where, at one moment. It is built from the connector's
 * list, and is then only read. A zeroed one is empty.
 */
#pragma once

#include "daemon/inspector/files.h"

/* A file as one process has it. */
struct source {
    struct file *file;       /* NULL if it cannot be had, or not yet */
    bool lacking;            /* The connector could open it. */
    bool executable;         /* Some of it is. */
    uint64_t device, inode;  /* as the maps have them */
    uint64_t lowest;         /* address */
    struct library *library; /* if it is one; see libraries.h */
    char path[];             /* without the remark on a deleted file */
};

struct mapping {
    struct file_range range;
    struct source *source;
};

struct space {
    nt_dict sources; /* by device and inode */
    NT_ARRAY(struct mapping) mappings;
};

/* Leaves it empty. */
void space_clear(struct space *space, struct files *files);

/* `fd` may be negative, and is left open. What `earlier` knew of the same mapping is kept. */
int space_add(struct space *space, const struct space *earlier, struct files *files,
              const struct supplied_file *supplied, int fd);

/* Call it after the last space_add(). */
void space_finish(struct space *space);

/* NULL if no file of interest is mapped there. */
const struct mapping *space_find(const struct space *space, uint64_t address);

/* Whether the path ends in the file `name`.dll. */
bool space_is_file_of(nt_span path, nt_span name);

/* As nt_r2r_resolver's `find`. Gives the assembly's file too. */
struct image *space_find_assembly(const struct space *space, struct files *files, nt_span name,
                                  nt_span mvid, const struct source **found_in);

/*
 * The open image of the file `name`.dll whose PDB has this signature, or NULL. Gives its file too.
 */
struct image *space_find_build(const struct space *space, struct files *files, nt_span name,
                               nt_span signature, const struct file **found_in);
