kernel_sources += files(
  'calls.c',
  'contraction.c',
  'reference.c',
)
prelude_files += files(
  'job.h',
)

kernel_sources += files('on_cpu.c')
prelude_files += files('cpu_few_rows.c', 'cpu_packed.c', 'cpu_regions.h')
