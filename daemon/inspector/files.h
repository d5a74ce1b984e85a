/*
 * The files that traced processes have mapped, their PDBs and debug files. Each is mapped here
 * once, however many processes use it, and needs no descriptor. So it stays readable after a deploy
 * has replaced it, and after its process has ended.
 *
 * A file whose first or last kilobyte has changed names nothing. One that is cut short during a
 * lookup, or at any time before Linux 5.14, may crash the inspector instead.
 */
#pragma once

#include "daemon/connector/protocol.h"
#include "daemon/inspector/image.h"
#include "lib/base/array.h"
#include "lib/base/dict.h"

struct files {
    nt_dict by_id;
    struct expansions expansions;
    uint64_t turn; /* The owner counts this up for each request. */
    uint64_t last_serial;
};

/* It holds a reference on each. A zeroed one is empty. */
typedef NT_ARRAY(struct file *) file_list;

struct file {
    size_t refs;
    uint64_t serial; /* No other file has had it. */
    nt_span bytes;
    uint64_t fingerprint;
    uint64_t checked; /* the turn in which the fingerprint last held */
    bool overwritten;
    bool touched; /* since its pages were last given back */
    bool listed;
    NT_ARRAY(struct image) images;
    file_list pdbs; /* those that lay beside it when it was opened, whether they match or not */
};

void files_init(struct files *files);

/* Every file must have been released. */
void files_deinit(struct files *files);

/* These return a new reference, or NULL. The second leaves `fd` open. */
struct file *files_find(struct files *files, const struct file_id *id);
struct file *files_add(struct files *files, const struct file_id *id, int fd);

/* Takes NULL. */
void files_release(struct files *files, struct file *file);

/* Leaves the list empty. */
void files_release_all(struct files *files, file_list *list);

/* Gives the files' pages back to the kernel. */
void files_tidy(struct files *files);

/*
 * Call it before each use of a file's bytes or images. False if the file was cut short or written
 * over, as by copying a new build onto it: it then no longer says what its processes run.
 */
bool files_use(struct files *files, struct file *file);

/* A file's one image, or all those of a single-file application. Returns how many there are. */
size_t files_list_images(struct files *files, struct file *file);

/* The uncompressed image that holds this offset of the file, or NULL. */
struct image *files_image_at(struct files *files, struct file *file, uint64_t offset);
