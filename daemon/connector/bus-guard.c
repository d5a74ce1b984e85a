#include "daemon/connector/bus-guard.h"

#include <signal.h>
#include <stdint.h>
#include <sys/mman.h>
#include <unistd.h>
#include <uv.h>

#include "lib/base/macros.h"

static struct sigaction previous;
static size_t page_size;
static _Thread_local volatile sig_atomic_t guarded, faulted;

static void on_fault(int number, siginfo_t *info, void *context NT_UNUSED) {
    char *page = (char *)info->si_addr - (uintptr_t)info->si_addr % page_size;

    if (guarded && info->si_code == BUS_ADRERR &&
        mmap(page, page_size, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == page) {
        faulted = true;
        return;
    }
    sigaction(number, &previous, NULL);
    raise(number);
}

static void install(void) {
    page_size = (size_t)sysconf(_SC_PAGESIZE);
    sigaction(SIGBUS, &(struct sigaction){.sa_sigaction = on_fault, .sa_flags = SA_SIGINFO},
              &previous);
}

void bus_guard_begin(void) {
    static uv_once_t once = UV_ONCE_INIT;

    uv_once(&once, install);
    faulted = false;
    guarded = true;
}

bool bus_guard_end(void) {
    guarded = false;
    return !faulted;
}
