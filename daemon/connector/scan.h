/*
 * The two ways to look for runtimes' sockets. Each begins a search before it returns, and then
 * keeps watch. Both free functions take NULL, and must be followed by blocking_jobs_close() and the
 * loop.
 */
#pragma once

#include "conf/conf.h"
#include "daemon/connector/registry.h"

struct scan_folders;
struct scan_host;

/* Looks only in the given folders, which need not exist yet. Borrows `paths`. */
int scan_folders_new(struct scan_folders **out, struct registry *registry, const conf_list *paths,
                     nt_error *error);
void scan_folders_free(struct scan_folders *scan);

/* Looks wherever each process of the host would have put its socket. */
int scan_host_new(struct scan_host **out, struct registry *registry, nt_error *error);
void scan_host_free(struct scan_host *scan);

/* Whether an error from registry_offer_socket() may have passed by the next try. */
static inline bool scan_should_retry(int error) {
    return error == -EAGAIN || error == -EMFILE || error == -ENFILE || error == -ENOMEM;
}

/* An error from registry_offer_socket(), with its cure, for people. */
static inline const char *scan_explain(int error) {
    if (error == -EPERM)
        return "another process than the one in its name is behind it";
    if (error == -EACCES)
        return "permission denied; run as that user or as root, or with CAP_DAC_OVERRIDE";
    if (error == -EMFILE)
        return "too few descriptors; raise the limit on open files";
    return strerror(-error);
}
