/*
 * What the distribution's libstdc++ and libgcc_s need of glibc and musl lacks. With it they load
 * beside musl, so that .NET's musl build runs here without an Alpine image. They ask for glibc's
 * loader by name, so tests/e2e/support/packaging.py gives this library that name.
 */
#include <dlfcn.h>
#include <link.h>
#include <locale.h>
#include <stdint.h>
#include <stdlib.h>
#include <time.h>

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,misc-use-internal-linkage)
 */
char __libc_single_threaded;

/* libgcc_s has these two itself, but only under old symbol versions, which musl does not see. */
unsigned __cpu_model[4];

int __cpu_indicator_init(void);
int __cpu_indicator_init(void) {
    return 0;
}

int __cxa_thread_atexit_impl(void (*destructor)(void *), void *object, void *library);
size_t __strftime_l(char *out, size_t size, const char *format, const struct tm *time,
                    locale_t locale);

/* Leaks a thread's C++ objects when it ends, which a test can afford. */
int __cxa_thread_atexit_impl(void (*destructor)(void *), void *object, void *library) {
    (void)destructor;
    (void)object;
    (void)library;
    return 0;
}

/* The runtime calls neither of these two. */
size_t __strftime_l(char *out, size_t size, const char *format, const struct tm *time,
                    locale_t locale) {
    (void)out;
    (void)size;
    (void)format;
    (void)time;
    (void)locale;
    abort();
}

uint32_t arc4random(void) {
    abort();
}

/* `dlfo_map_start` holds the address that is looked for. */
static int find_frames(struct dl_phdr_info *library, size_t size, void *context) {
    struct dl_find_object *result = context;
    uintptr_t offset = (uintptr_t)result->dlfo_map_start - library->dlpi_addr;
    int found = 0;

    (void)size;
    result->dlfo_eh_frame = NULL;
    for (size_t i = 0; i < library->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &library->dlpi_phdr[i];

        if (segment->p_type == PT_LOAD && offset - segment->p_vaddr < segment->p_memsz)
            found = 1;
        if (segment->p_type == PT_GNU_EH_FRAME)
            result->dlfo_eh_frame = (void *)(library->dlpi_addr + segment->p_vaddr);
    }
    return found;
}

/* The unwinder finds a library's tables with this, for every C++ exception. */
int _dl_find_object(void *address, struct dl_find_object *result) {
    *result = (struct dl_find_object){.dlfo_map_start = address};
    return dl_iterate_phdr(find_frames, result) ? 0 : -1;
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,misc-use-internal-linkage) */
