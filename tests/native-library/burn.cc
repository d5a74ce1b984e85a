// A library that spends CPU time. NAME is the namespace of a function that it does not export.
#include <signal.h>

namespace NAME {
template <typename T> __attribute__((noipa, visibility("hidden"))) void spin(T rounds) {
    for (volatile T i = 0; i < rounds; i = i + 1)
        continue;
}
} // namespace NAME

static volatile int calls;

extern "C" void burn(int) {
    NAME::spin(1000000L);
    calls = calls + 1;
}

extern "C" void burn_in_handler() {
    signal(SIGUSR2, burn);
    raise(SIGUSR2);
    calls = calls + 1;
}
