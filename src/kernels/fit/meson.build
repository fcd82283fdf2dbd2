kernel_sources += files('on_cpu.c', 'on_cuda.c', 'on_host.c', 'reference.c')
prelude_files += files(
  'covariance.h',
  'cpu_fits.c',
  'factors.h',
  'fits.cu',
  'job.h',
  'maps.h',
  'solver.h',
  'sums.h',
)
