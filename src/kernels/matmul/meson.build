kernel_sources += files(
  'calls.c',
  'contraction.c',
  'reference.c',
)
prelude_files += files(
  'job.h',
)
