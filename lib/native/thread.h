/* A sampled thread, as unwinding sees it. This header is private to the folder. */
#pragma once

#include <elf.h>

#include "lib/base/cursor.h"

#define NT_REGISTERS 32
#define NT_WORD sizeof(uint64_t)

/*
 * Registers go by their numbers in DWARF. On x86-64, the link is only a name for the return
 * address.
 */
enum {
    NT_X64_FP = 6,
    NT_X64_SP = 7,
    NT_X64_LINK = 16,
    NT_ARM64_FP = 29,
    NT_ARM64_LINK = 30,
    NT_ARM64_SP = 31,
};

typedef struct nt_registers {
    uint64_t pc;
    uint64_t values[NT_REGISTERS]; /* One that is not known is zero, which is no stack's address. */
} nt_registers;

typedef struct nt_thread {
    uint16_t machine;     /* EM_X86_64 or EM_AARCH64 */
    uint8_t sp, fp, link; /* the numbers of these registers */
    uint64_t stack_base;  /* the address of the first byte of `stack` */
    nt_span stack;
} nt_thread;

/* False if the word is not in the copy of the stack. */
static inline bool nt_thread_read(const nt_thread *thread, uint64_t address, uint64_t *word) {
    nt_cursor cursor = nt_cursor_at(thread->stack, address - thread->stack_base);

    *word = nt_cursor_u64(&cursor);
    return !cursor.failed;
}

/* arm64 may keep a signature in the top bits of a return address. */
static inline uint64_t nt_thread_code_address(const nt_thread *thread, uint64_t word) {
    return thread->machine == EM_AARCH64 ? word & ((UINT64_C(1) << 48) - 1) : word;
}
