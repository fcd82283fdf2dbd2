#include "src/backends/cpu/compiler.h"
#include "src/base/base.h"

#include <string.h>

#if defined(__x86_64__)

/* Widest first. Each needs only part of what the one before it does. */
static const fg_isa isas[] = {
    {"avx512",
     64,
     FG_FEATURE_FMA | FG_FEATURE_LOOKUP | FG_FEATURE_SCALING,
     {"-mavx512f", "-mavx512dq", "-mavx512vl", "-mavx512bw", "-mfma", "-mbmi2", "-mvzeroupper"}},
    /* Interleaving independent chains saves up to a quarter on Zen 1, which sees few instructions
     * ahead. Skylake with AVX-512 gains nothing. */
    {"avx2", 32, FG_FEATURE_FMA, {"-mavx2", "-mfma", "-mvzeroupper", "-fschedule-insns"}},
    {"sse2", 16, 0, {NULL}},
};

static size_t widest(void)
{
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma"))
        return 2;
    return !(__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
             __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512bw") &&
             __builtin_cpu_supports("bmi2"));
}

void fg_stream_fence(void)
{
    __builtin_ia32_sfence();
}

#elif defined(__aarch64__)

static const fg_isa isas[] = {{"neon", 16, FG_FEATURE_FMA, {NULL}}};

static size_t widest(void)
{
    return 0;
}

void fg_stream_fence(void)
{
    /* Non-temporal stores are ordered by the usual barriers here. */
}

#else
#error "fusegrad runs on x86-64 and AArch64"
#endif

fg_status fg_isa_choose(const fg_isa **out)
{
    const char *wanted = fg_setting("FUSEGRAD_ISA");
    for (size_t i = widest(); i < sizeof isas / sizeof *isas; i++) {
        *out = &isas[i];
        if (!wanted || strcmp(wanted, isas[i].name) == 0)
            return FG_OK;
    }
    return FG_FAIL(FG_ERR_DEVICE, "FUSEGRAD_ISA is '%s', which this CPU lacks; its widest is %s",
                   wanted, isas[widest()].name);
}
