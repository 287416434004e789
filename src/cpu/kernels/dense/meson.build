dense_kernel_sources = files(
  'channelwise.c',
  'conv.c',
  'conv_filter_grad.c',
  'kernels.c',
  'matmul.c',
  'nest.c',
  'pack.c',
  'product.c',
  'regions.c',
  'tasks.c',
  'tile.c',
  'window.c',
)
