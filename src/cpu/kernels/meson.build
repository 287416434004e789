subdir('dense')
subdir('lanes')

# The kernels are compiled once for each instruction set, and one is chosen at run time.
isa_flags = {'generic': []}
if host_machine.cpu_family() == 'x86_64'
  avx2 = ['-mavx2', '-mfma']
  avx512 = ['-mavx512f', '-mavx512bw', '-mavx512dq', '-mavx512vl']
  if get_option('simde')
    avx512 = ['-Wno-psabi']
  endif
  isa_flags += {
    'avx2': ['-DBRISK_ISA_AVX2', avx2],
    'avx512': ['-DBRISK_ISA_AVX512', avx2, avx512],
  }
elif host_machine.cpu_family() == 'aarch64'
  # GCC would hoist all of a tile's loads above its multiplications, and then spill its sums.
  in_order = meson.get_compiler('c').get_supported_arguments('-fno-schedule-insns')
  isa_flags += {'neon': ['-DBRISK_ISA_NEON', in_order]}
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
