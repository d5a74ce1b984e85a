/* A made-up library, with a symbol table and call frame information for the functions that ask. */
#pragma once

#include "lib/native/library.h"

#define TOY_FUNCTIONS_MAX 8

typedef struct toy_file {
    Elf64_Ehdr header;
    Elf64_Phdr programs[2];
    Elf64_Shdr sections[3];
    Elf64_Sym symbols[TOY_FUNCTIONS_MAX];
    struct {
        uint8_t format[4];
        int32_t frames;
        uint32_t count;
        int32_t rows[TOY_FUNCTIONS_MAX][2];
    } index;
    uint8_t frames[512];
    char names[1024];
    uint8_t code[512];
} toy_file;

/* It must not move. */
typedef struct toy {
    toy_file file;
    size_t symbols, frames, names, code; /* how much of each is used */
    nt_library library;                  /* good after each toy_add() */
} toy;

void toy_init(toy *t, uint16_t machine, const char *path);

/*
 * Returns the function's address. It has no symbol if `name` is NULL, and no entry in .eh_frame if
 * `rules.data` is. Those rules begin with the state at a function's first instruction.
 */
uint32_t toy_add(toy *t, const char *name, nt_span code, nt_span rules);
