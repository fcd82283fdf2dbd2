# The library compiles kernel_sources. It embeds prelude_files, for a device to compile.
kernel_sources = files('roster.c')
prelude_files += files('runs.cuh', 'tensor_cores.cuh')
prelude_files += files('cpu/lanes.h', 'cpu/matrix.h', 'cpu/thin.h', 'cpu/tile.h')
subdir('attention')
subdir('linear_loss')
subdir('matmul')
subdir('softmax')
subdir('sparse')
