kernel_sources += files(
  'calls.c',
  'reference.c',
)
prelude_files += files(
  'job.h',
)
