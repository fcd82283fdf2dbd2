#include "jit/schedule/schedule.h"

#include "jit/lower/lower.h"

static fg_status finish_pass(const fg_program *program, fg_status status, const char *name)
{
    FG_TRY(status);
    return program->failed ? FG_ERR_NOMEM : fg_verify_program(program, name);
}

fg_status fg_run_pass(fg_program *program, fg_program_pass *pass, const char *name)
{
    fg_program before;
    fg_status status = fg_program_restart(program, &before);
    if (status == FG_OK)
        status = pass(program, &before);
    fg_free(before.code);
    return finish_pass(program, status, name);
}

static void show(fg_text *dump, const fg_program *program, const char *pass)
{
    if (!dump)
        return;
    fg_text_printf(dump, "\n# after %s\n", pass);
    fg_dump_program(dump, program);
}

static fg_status lower_and_place(fg_program *program, const fg_function *f, fg_text *dump)
{
    /* The interpreter fuses nothing, so it gives what the callback gives on plain numbers. */
    static const unsigned rewrites[FG_N_PROCESSORS] = {
        [FG_ON_CPU] = FG_FUSE_PRODUCTS | FG_KEEP_REAL | FG_LIFT_TAILS,
        [FG_ON_CUDA] = FG_FUSE_PRODUCTS | FG_KEEP_REAL | FG_FUSE_EXP_SUMS,
    };
    fg_lowering lowering = {f, program->signature, rewrites[program->target.processor], dump};
    fg_status status = fg_lower(&lowering);
    if (status == FG_OK)
        status = fg_place(program, lowering.results);
    fg_lowering_free(&lowering);
    return finish_pass(program, status, "place");
}

static fg_status run_passes(fg_program *program, const fg_kernel_spec *spec, fg_text *dump)
{
    const bool is_cuda = spec->target.processor == FG_ON_CUDA;
    program->target = spec->target;
    program->spliced_into = spec->spliced_into;
    if (dump) {
        fg_text_put(dump, "# signature\n");
        fg_dump_signature(dump, spec->signature);
    }
    FG_TRY(lower_and_place(program, spec->f, dump));
    show(dump, program, "place");
    if (spec->target.processor == FG_ON_INTERP)
        return FG_OK;

    FG_TRY(fg_run_pass(program, fg_outline, "outline"));
    show(dump, program, "outline");
    FG_TRY(is_cuda ? fg_run_pass(program, fg_group_items, "group")
                   : fg_run_pass(program, fg_vectorize, "vectorize"));
    FG_TRY(fg_run_pass(program, fg_prune, "prune"));
    FG_TRY(fg_run_pass(program, fg_expand_to_helpers, "expand to helpers"));
    show(dump, program, is_cuda ? "group, prune and expand" : "vectorize, prune and expand");
    if (dump) {
        fg_text_put(dump, "\n# footprint\n");
        fg_dump_footprint(dump, &program->footprint);
    }
    return FG_OK;
}

fg_status fg_schedule(fg_program **out, const fg_kernel_spec *spec, fg_text *dump)
{
    fg_status status = fg_program_create(out, spec->signature);
    if (status == FG_OK)
        status = run_passes(*out, spec, dump);
    if (status != FG_OK) {
        fg_program_free(*out);
        *out = NULL;
    }
    return status;
}
