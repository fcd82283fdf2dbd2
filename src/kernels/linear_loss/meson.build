kernel_sources += files('calls.c', 'chunks.c')
