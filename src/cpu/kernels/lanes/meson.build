lane_kernel_sources = files('functions.c', 'kernels.c', 'machine.c', 'staging.c')
