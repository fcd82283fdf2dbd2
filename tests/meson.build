check_dep = dependency('check', required: get_option('tests'))
mpfr_dep = dependency('mpfr', include_type: 'system', required: get_option('tests'))
if not check_dep.found() or not mpfr_dep.found()
  subdir_done()
endif

# The library with nothing hidden. It is shared, or the GPU bundle would hold a copy for each test.
exposed = custom_target(
  input: fusegrad_lib.extract_all_objects(recursive: false),
  output: 'exposed.o',
  command: [
    find_program('expose.py'), '@OUTPUT@',
    cc.cmd_array(), cc.get_supported_link_arguments('-flinker-output=nolto-rel'), '@INPUT@',
  ],
)
internals = shared_library('fusegrad_internals', exposed, dependencies: library_deps)

harness_includes = [public_includes, private_includes, include_directories('.')]
harness_dep = declare_dependency(
  link_whole: static_library('harness', 'harness.c', 'unoptimized.c', include_directories: harness_includes, dependencies: check_dep),
  link_with: internals,
  compile_args: '-fPIC', # A program cannot have its own copy of a protected variable.
  include_directories: harness_includes,
  dependencies: [check_dep, library_deps],
)

if cuda_include_dir != ''
  static_library(
    'cuda_declarations',
    'cuda/declarations.c',
    c_args: ['-isystem', cuda_include_dir],
    include_directories: harness_includes,
  )
endif

# A locale with a decimal comma, which few machines have installed.
comma_locale = custom_target(
  output: 'de_DE.UTF-8',
  command: [find_program('localedef'), '-i', 'de_DE', '-f', 'UTF-8', '@OUTPUT@'],
)
test_env.set('LOCPATH', meson.current_build_dir())

test_programs = {} # by the name of their test

suites = {
  'jit': ['algorithms', 'formulas', 'in_callback', 'lower', 'passes', 'plan', 'random_graphs', 'trace', 'verifier'],
  'runtime': ['cache', 'calls', 'higher_order', 'layouts', 'means', 'refusals', 'tensors', 'threads'],
  'structure': ['bad_indices', 'components', 'losses', 'mixtures', 'refusals', 'rows', 'tables'],
  'loops': ['derivatives', 'faults', 'interrupts', 'jacobians', 'long', 'random_nests', 'values'],
  'defaults': ['limits', 'numbers', 'rules', 'shapes'],
  'storage': ['calls', 'formats', 'integers'],
  'interp': ['interp'],
  'cpu': ['host', 'guards', 'tails'],
  'cuda': ['compile', 'frames', 'loops', 'memory', 'rows', 'streams', 'structure'],
}
extra_sources = {'compile': files('../bench/ours/job.c', '../bench/ours/workloads.c')}
rigs = {'structure': static_library('structure_rig', 'structure/rig.c', include_directories: harness_includes, dependencies: check_dep)}
rigs += {
  'jit': static_library('jit_rig', 'jit/plans.c', include_directories: harness_includes, dependencies: check_dep),
  'cuda': rigs['structure'],
  'defaults': rigs['structure'],
  'loops': rigs['structure'],
  'storage': static_library('storage_rig', 'storage/variants.c', link_with: rigs['structure'], include_directories: harness_includes, dependencies: check_dep),
}
foreach suite, names : suites
  foreach name : names
    program = executable(
      'test_@0@_@1@'.format(suite, name),
      suite / 'test_@0@.c'.format(name),
      extra_sources.get(name, []),
      link_with: rigs.get(suite, []),
      dependencies: harness_dep,
    )
    test(suite + '-' + name, program, depends: comma_locale, env: test_env, suite: suite, timeout: 300)
    test_programs += {suite + '-' + name: program}
  endforeach
endforeach

test(
  'digest',
  find_program('runtime/digest.py'),
  args: [meson.project_source_root() / 'src', kernel_builders],
  suite: 'build',
)

subdir('cli')
subdir('kernels')
subdir('nn')
subdir('lm')
subdir('sparse')
subdir('fit')
subdir('interop')
if mpi_dep.found()
  subdir('mpi')
endif
if has_dlpack and has_klu and jansson_dep.found() # these use every part
  subdir('faults')
  subdir('fuzz')
  subdir('manual')
  subdir('release')
endif
subdir('numerics')
subdir('gpusim')

# Launches are sized by the card, so these run again on a stand-in with an H100's multiprocessors.
# Its seed has tensor cores round the other way. They go last, and so find their kernels cached.
if get_option('test_driver') == 'stand-in' and has_cuda_headers
  full_card_env = test_env
  full_card_env.set('FUSEGRAD_TEST_DEVICES', 'cuda')
  full_card_env.set('GPUSIM_PROCESSORS', '132')
  full_card_env.set('GPUSIM_SEED', '1')
  foreach name : [
    'cuda-structure',
    'fit-batch',
    'fit-single',
    'kernels-attention',
    'kernels-epilogue',
    'kernels-matmul',
    'kernels-softmax',
    'runtime-calls',
    'runtime-means',
    'sparse-products',
  ]
    test(name + '-132', test_programs[name], env: full_card_env, suite: 'full-card', priority: -1, timeout: 900)
  endforeach
endif

# A suite of its own, since it injects faults through the stand-in and so cannot run on a GPU.
if get_option('test_driver') != 'system'
  posing_nvrtcs = []
  driver_test_args = ['-DFUSEGRAD_PROGRAM="' + fusegrad_cli.full_path() + '"']
  foreach major : ['12', '13']
    posing = shared_module(
      'posing_nvrtc_' + major,
      'cuda/posing_nvrtc.c',
      c_args: '-DMAJOR=' + major,
      include_directories: harness_includes,
    )
    posing_nvrtcs += posing
    driver_test_args += '-DPOSING_NVRTC_@0@="@1@"'.format(major, posing.full_path())
  endforeach
  test(
    'cuda-driver',
    executable(
      'test_cuda_driver',
      ['cuda/test_driver.c', 'cli/files.c', 'cli/run.c'],
      c_args: driver_test_args,
      dependencies: [harness_dep, cli_deps],
    ),
    depends: [fusegrad_cli, gpusim_lib, posing_nvrtcs],
    env: test_env,
    suite: 'driver',
    timeout: 300,
  )
endif
