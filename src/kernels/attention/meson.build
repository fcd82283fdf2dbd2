kernel_sources += files(
  'calls.c',
  'check.c',
  'reference.c',
)
prelude_files += files(
  'job.h',
)
