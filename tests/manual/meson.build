pages = files('../../README.md')
foreach name : [
  'architecture', 'autograd', 'benchmarks', 'command', 'derivatives', 'devices', 'files', 'fitting',
  'gpu-bundle', 'guide', 'interop', 'kernels', 'language-models', 'loops', 'mpi', 'numerics', 'python',
  'simulator', 'sparse', 'structure', 'training', 'tutorial',
]
  pages += files('../../docs' / name + '.md')
endforeach
samples = custom_target(
  output: 'samples.h',
  command: [
    find_program('../../tools/extract_samples.py'), '@OUTPUT@',
    '--pages', pages,
    '--tests', files('test_calls.c', 'test_cpp.cpp', 'test_jobs.c', 'test_mpi.c', 'test_tutorial.c'),
  ],
)
exported = custom_target(
  output: ['decay.c', 'decay.h'],
  command: [fusegrad_cli, 'export', '--name=decay', '--output=@OUTDIR@', '(a*exp(-k*t) - y)^2', 'a', 'k'],
)

# Samples leave out what would distract: freeing, and the use of every name.
lenient = ['-Wno-unused-parameter', '-Wno-unused-variable', '-Wno-unused-but-set-variable', '-Wno-shadow']
manual_env = test_env
manual_env.append('ASAN_OPTIONS', 'detect_leaks=0')
programs = {'calls': ['test_calls.c', exported], 'jobs': 'test_jobs.c', 'tutorial': 'test_tutorial.c'}
if has_cpp
  programs += {'cpp': 'test_cpp.cpp'}
endif
if mpi_dep.found()
  programs += {'mpi': ['test_mpi.c', '../../src/mpi/mpi.c']}
endif
foreach name, sources : programs
  program = executable(
    'test_manual_' + name,
    sources,
    samples,
    c_args: lenient,
    override_options: has_cpp ? 'cpp_std=c++17' : [],
    link_with: [tape_rig, rigs['structure']],
    dependencies: [harness_dep, name == 'mpi' ? mpi_dep.as_system() : []],
  )
  if name == 'mpi'
    test('manual-mpi', launch, args: ['2', program], env: manual_env, suite: 'mpi', timeout: 300)
  else
    test('manual-' + name, program, env: manual_env, suite: 'driver', timeout: 300)
  endif
endforeach

test(
  'manual-shell',
  find_program('shell.py'),
  args: [meson.project_build_root(), pages],
  depends: fusegrad_cli,
  env: test_env,
  suite: 'driver',
  timeout: 300,
)
