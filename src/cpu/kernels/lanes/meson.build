lane_kernel_sources = files('kernels.c', 'machine.c')
