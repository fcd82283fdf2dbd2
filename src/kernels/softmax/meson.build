kernel_sources += files(
  'calls.c',
  'on_cuda.c',
  'reference.c',
)
prelude_files += files(
  'job.h',
  'launch.h',
  'softmax.cu',
  'teams.cuh',
)

kernel_sources += files('on_cpu.c')
prelude_files += files('cpu_rows.c')
