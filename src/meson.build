subdir('cpu/kernels/dense')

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
    files('cpu/kernels/lanes/kernels.c', 'cpu/kernels/lanes/machine.c'),
    c_args: flags,
    include_directories: includes,
    gnu_symbol_visibility: 'hidden',
    override_options: ['optimization=2'],
  )
endforeach

engine = static_library(
  'engine',
  files(
    'base/allocator.c',
    'base/arena.c',
    'base/host.c',
    'base/pool.c',
    'base/status.c',
    'base/text.c',
    'cpu/control_flow.c',
    'cpu/copy.c',
    'cpu/device.c',
    'cpu/fusion/codegen.c',
    'cpu/fusion/loop_plan.c',
    'cpu/fusion/loop_run.c',
    'cpu/fusion/opcodes.c',
    'cpu/fusion/schedule.c',
    'cpu/layout.c',
    'cpu/legalize.c',
    'cpu/memory_plan.c',
    'cpu/program.c',
    'cpu/reference/movement.c',
    'cpu/reference/reduction.c',
    'cpu/reference/reference.c',
    'cpu/reference/window.c',
    'cpu/sources.c',
    'cpu/step.c',
    'cpu/tiling.c',
    'device/device.c',
    'ir/builder.c',
    'ir/geometry.c',
    'ir/graph.c',
    'ir/infer.c',
    'ir/infer_body.c',
    'ir/op_table.c',
    'ir/print.c',
    'ir/scalar.c',
    'ir/type.c',
    'ir/verify.c',
    'open_device.c',
    'passes/gradient.c',
    'passes/gradient_body.c',
    'passes/gradient_elementwise.c',
    'passes/gradient_scatter.c',
    'passes/gradient_structural.c',
    'passes/gradient_sum.c',
    'passes/gradient_window.c',
    'passes/intern.c',
    'passes/rewrite.c',
    'passes/simplify.c',
    'train/rows.c',
    'train/step_loop.c',
  ),
  link_whole: kernels,
  dependencies: system_libraries,
  include_directories: includes,
  gnu_symbol_visibility: 'hidden',
)
