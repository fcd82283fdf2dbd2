kernel_sources += files('on_cpu.c', 'on_cuda.c', 'reference.c')
prelude_files += files('cpu_products.c', 'job.h', 'launch.h', 'products.cu')
