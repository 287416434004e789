int8_kernel_sources = files('pack.c', 'product.c', 'tile.c')
