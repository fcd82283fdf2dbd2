# The stand-in CUDA driver, and the tests that calibrate it. See docs/simulator.md.

gpusim_sources = files(
  'driver/context.c',
  'driver/device.c',
  'driver/entry.c',
  'driver/event.c',
  'driver/graph.c',
  'driver/handles.c',
  'driver/loan.c',
  'driver/mapped.c',
  'driver/memory.c',
  'driver/module.c',
  'driver/occupancy.c',
  'driver/pool.c',
  'driver/queue.c',
  'driver/settings.c',
  'driver/stream.c',
  'isa/approximate.c',
  'isa/async_copy.c',
  'isa/bits.c',
  'isa/collective.c',
  'isa/control.c',
  'isa/convert.c',
  'isa/decode.c',
  'isa/floating.c',
  'isa/integer.c',
  'isa/matrix.c',
  'isa/memory.c',
  'machine/access.c',
  'machine/launch.c',
  'machine/memory.c',
  'machine/order.c',
  'machine/races.c',
  'machine/sampling.c',
  'machine/scheduler.c',
  'ptx/body.c',
  'ptx/cubin.c',
  'ptx/lexer.c',
  'ptx/module.c',
  'ptx/names.c',
  'ptx/slots.c',
  'ptx/variables.c',
  'support/base.c',
  'support/finding.c',
  'support/table.c',
)

# Its speed comes from loops over 32 lanes, which need vectors and a fused multiply-add.
gpusim_args = ['-fno-math-errno', '-fno-trapping-math']
if host_machine.cpu_family() == 'x86_64' and meson.can_run_host_binaries()
  probe = 'int main(void) { return !__builtin_cpu_supports("avx2"); }'
  if cc.run(probe, name: 'AVX2').returncode() == 0
    # The tuning makes copies of a register as wide as the loads that follow them.
    gpusim_args += ['-march=haswell', '-mtune=skylake-avx512']
  endif
endif

# A build that borrows another's stand-in uses its own only to calibrate it.
is_borrowed = get_option('test_driver') not in ['stand-in', 'system']

gpusim_dir = meson.current_build_dir()
gpusim_lib = shared_library(
  'cuda',
  gpusim_sources,
  soversion: '1',
  c_args: gpusim_args,
  link_args: '-Wl,-z,nodelete', # it has the last word when the process ends
  dependencies: [m_dep, threads_dep],
  gnu_symbol_visibility: 'hidden',
  override_options: ['b_lundef=false'] + (is_borrowed ? [] : ['optimization=3']),
)

if cuda_include_dir != ''
  custom_target(
    input: 'declarations.c',
    output: 'declarations.checked',
    command: [
      cc.cmd_array(),
      '-fsyntax-only',
      '-I' + meson.current_source_dir(),
      '-isystem' + cuda_include_dir,
      '@INPUT@',
    ],
    depend_files: ['driver/api.h', 'support/errors.h'],
    capture: true,
    build_by_default: true,
  )
endif

# These run on the stand-in whichever driver the other tests use.
gpusim_env = environment()
gpusim_env.prepend('LD_LIBRARY_PATH', gpusim_dir)

# CuTe is slow to compile, so a build that borrows another's stand-in shares its cache too.
gpusim_env.set('FUSEGRAD_CACHE_DIR', (is_borrowed ? get_option('test_driver') : gpusim_dir) / 'cache')
foreach name : ['bugs', 'cub', 'cute', 'driver', 'instructions', 'maths', 'streams', 'warps']
  program = executable(
    'test_gpusim_' + name,
    'test_' + name + '.c',
    'rig.c',
    name in ['bugs', 'cub', 'cute', 'maths', 'warps'] ? ['rig_nvrtc.c'] : [],
    c_args: [
      '-DKERNEL_DIR="@0@"'.format(meson.current_source_dir() / 'kernels'),
      '-DCUDA_INCLUDE_DIR="@0@"'.format(cuda_include_dir),
      '-DCUTE_INCLUDE_DIR="@0@"'.format(get_option('test_cute')),
    ],
    link_with: gpusim_lib,
    dependencies: [harness_dep, mpfr_dep],
  )
  test('gpusim-' + name, program, env: gpusim_env, suite: 'gpusim', timeout: 300)
endforeach
