// Functions with the kinds of frames that unwinding tells apart.
extern "C" int outside(void *);

namespace shop {
template <typename T> struct Cart {
    __attribute__((noinline)) T total(T count) {
        return count > 1 ? total(count - 1) * outside(this) : count;
    }
};
} // namespace shop

static __attribute__((noinline)) int aligned(int size) {
    alignas(64) char block[64];

    return outside(block) + outside(__builtin_alloca(size));
}

extern "C" int start(int count) {
    int sum = 0;

    while (count-- > 0 && outside(&sum))
        sum += count % 2 ? aligned(count) : shop::Cart<int>().total(count);
    return sum ? sum : outside(nullptr);
}
