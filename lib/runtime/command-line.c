#include "lib/runtime/command-line.h"

#include "lib/base/text.h"

#define EXTENSION_SIZE (sizeof(".dll") - 1)

static nt_span next_word(const char **text) {
    const char *start = *text + strspn(*text, " ");
    bool quoted = *start == '"';

    start += quoted;
    size_t size = strcspn(start, quoted ? "\"" : " ");
    *text = start + size + (start[size] != 0);
    return (nt_span){(const uint8_t *)start, size};
}

static bool is_assembly(nt_span word) {
    if (word.size <= EXTENSION_SIZE)
        return false;

    nt_span extension = {word.data + word.size - EXTENSION_SIZE, EXTENSION_SIZE};
    return nt_text_is_caseless(extension, ".dll") || nt_text_is_caseless(extension, ".exe");
}

static nt_span program_name(nt_span path) {
    size_t start = path.size;

    while (start && path.data[start - 1] != '/' && path.data[start - 1] != '\\')
        start--;

    nt_span name = {path.data + start, path.size - start};
    if (is_assembly(name))
        name.size -= EXTENSION_SIZE;
    return name;
}

nt_span nt_command_line_application(const char *command_line) {
    nt_span program = program_name(next_word(&command_line));

    if (!nt_span_is(program, "dotnet") && !nt_span_is(program, "corerun"))
        return program;
    while (*command_line) {
        nt_span word = next_word(&command_line);

        if (is_assembly(word))
            return program_name(word);
    }
    return program;
}
