#include "src/base/base.h"

#if defined(__x86_64__)

/* MXCSR. Its low bits only record exceptions. */
enum { STANDARD_MODE = 0x1f80, FLUSH_BITS = 0x8040, STATUS_BITS = 0x3f };

static uint64_t read_mode(void)
{
    return __builtin_ia32_stmxcsr();
}

static void write_mode(uint64_t mode)
{
    __builtin_ia32_ldmxcsr((unsigned)mode);
}

#else

/* FPCR. */
enum { STANDARD_MODE = 0, FLUSH_BITS = 1 << 24, STATUS_BITS = 0 };

static uint64_t read_mode(void)
{
    uint64_t mode;
    __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
    return mode;
}

static void write_mode(uint64_t mode)
{
    __asm__ volatile("msr fpcr, %0" : : "r"(mode));
}

#endif

/* Writing the register is slow, and in the usual case it is right already. */
static uint64_t switch_mode(uint64_t wanted)
{
    const uint64_t previous = read_mode();
    if ((previous ^ wanted) & ~(uint64_t)STATUS_BITS)
        write_mode(wanted);
    return previous;
}

uint64_t fg_float_mode_enter(bool flush_subnormals)
{
    return switch_mode(STANDARD_MODE | (flush_subnormals ? FLUSH_BITS : 0));
}

void fg_float_mode_leave(uint64_t previous)
{
    switch_mode(previous);
}
