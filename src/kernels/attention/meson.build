kernel_sources += files(
  'calls.c',
  'check.c',
  'reference.c',
)
prelude_files += files(
  'job.h',
)

kernel_sources += files('on_cpu.c')
prelude_files += files('cpu_backward.c', 'cpu_decode.c', 'cpu_forward.c', 'cpu_scores.h', 'cpu_strips.h')
