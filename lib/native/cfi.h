/*
 * A library's call frame information, .eh_frame: the bounds of its functions, and for each
 * instruction the rule that gives the caller's registers. Private to this folder.
 *
 * libdw never sees the library, only a private copy of the entry for one function.
 */
#pragma once

#include "lib/native/elf.h"
#include "lib/native/thread.h"

#define NT_CFI_OPERATIONS_MAX 8
#define NT_CFI_PLACES_MAX 7

/* A function that has an entry, or else the stretch between two. */
typedef struct nt_cfi_function {
    uint32_t start, end;
    uint32_t entry; /* the address of its FDE, or zero */
} nt_cfi_function;

/* A step in computing the CFA, which is the caller's stack pointer. */
typedef struct nt_cfi_operation {
    uint8_t code; /* DW_OP_bregx, DW_OP_consts, DW_OP_plus_uconst and so on */
    uint8_t base; /* the register of DW_OP_bregx */
    int32_t number;
} nt_cfi_operation;

/* Where the caller's value of one register is. */
typedef struct nt_cfi_place {
    enum __attribute__((packed)) {
        NT_CFI_SAME,
        NT_CFI_NOWHERE,     /* For the return address, this marks the outermost frame. */
        NT_CFI_UNKNOWN,     /* It is somewhere that we cannot work out. */
        NT_CFI_AT_CFA,      /* in memory, at the CFA plus `offset` */
        NT_CFI_AT_REGISTER, /* in memory, at `base` plus `offset` */
        NT_CFI_IN_REGISTER,
    } kind;
    uint8_t of; /* the register in question */
    uint8_t base;
    int32_t offset;
} nt_cfi_place;

/* It borrows nothing. A zeroed one is no rule. */
typedef struct nt_cfi_rule {
    uint8_t operation_count, place_count;
    nt_cfi_operation operations[NT_CFI_OPERATIONS_MAX];
    nt_cfi_place places[NT_CFI_PLACES_MAX]; /* the return address, the frame pointer, and others */
} nt_cfi_rule;

nt_cfi_function nt_cfi_find_function(const nt_elf *elf, uint32_t address);

/* Gives no rule if the function has no entry, or one that is damaged or beyond us. */
nt_cfi_rule nt_cfi_read_rule(const nt_elf *elf, const nt_cfi_function *function, uint32_t address);

static inline bool nt_cfi_is_outermost(const nt_cfi_rule *rule) {
    return rule->place_count && rule->places[0].kind == NT_CFI_NOWHERE;
}

/* Whether the frame pointer points at the caller's, with the return address above it. */
bool nt_cfi_keeps_frame_pointer(const nt_cfi_rule *rule, const nt_thread *thread);

/* Gives the caller's registers. False if the rule needs more than is known. */
bool nt_cfi_step(const nt_cfi_rule *rule, const nt_thread *thread, const nt_registers *frame,
                 nt_registers *caller);
