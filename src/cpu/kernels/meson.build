subdir('dense')
subdir('lanes')

# The kernels are compiled once for each instruction set, and one is chosen at run time.
isa_flags = {'generic': []}
if host_machine.cpu_family() == 'x86_64'
  avx2 = ['-mavx2', '-mfma']
  isa_flags += {
    'avx2': ['-DBRISK_ISA_AVX2', avx2],
    'avx512': ['-DBRISK_ISA_AVX512', avx2, '-mavx512f', '-mavx512bw', '-mavx512dq', '-mavx512vl'],
  }
endif

kernels = []
foreach isa, flags : isa_flags
  kernels += static_library(
    'kernels_' + isa,
    dense_kernel_sources,
    lane_kernel_sources,
    c_args: flags,
    include_directories: includes,
    gnu_symbol_visibility: 'hidden',
    override_options: ['optimization=2'],
  )
endforeach
