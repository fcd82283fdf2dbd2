kernel_sources += files(
  'calls.c',
  'reference.c',
)
prelude_files += files(
  'job.h',
)

kernel_sources += files('on_cpu.c')
prelude_files += files('cpu_rows.c')
