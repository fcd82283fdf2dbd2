kernel_sources += files(
  'calls.c',
  'on_cpu.c',
  'on_cuda.c',
  'reference.c',
)
prelude_files += files(
  'cpu_rows.c',
  'job.h',
  'launch.h',
  'softmax.cu',
  'teams.cuh',
)
