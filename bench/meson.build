# The programs read /proc, pin threads, load a model and solve.
if host_machine.system() != 'linux' or not jansson_dep.found() or not has_klu
  subdir_done()
endif

bench_sources = files('ours/gpu.c', 'ours/job.c')
bench_deps = [fusegrad_dep, m_dep, cc.find_library('dl', required: false)]
families = files('ours/decoding.c', 'ours/families.c', 'ours/fitting.c', 'ours/jacobian.c', 'ours/loops.c', 'ours/prewritten.c', 'ours/sparse.c', 'ours/training.c', 'ours/workloads.c')
executable('fusegrad-bench', bench_sources, families, 'ours/main.c', dependencies: bench_deps)
executable('fusegrad-sample', 'ours/job.c', families, 'budgets/sample.c', dependencies: bench_deps)
if mpi_dep.found()
  executable('fusegrad-bench-mpi', bench_sources, 'ours/sharded.c', 'ours/workloads.c', dependencies: [bench_deps, fusegrad_mpi_dep])
endif
executable('fusegrad-gpu-limits', bench_sources, 'gpu_limits.c', dependencies: bench_deps)
executable('fusegrad-large-graph', bench_sources, 'large_graph.c', dependencies: bench_deps)

# A limit means something only at the host's full vector width, with multiply-adds fused.
executable(
  'fusegrad-limits',
  'limits.c',
  c_args: meson.get_compiler('c').get_supported_arguments('-march=native', '-ffp-contract=fast'),
  override_options: ['optimization=2'],
  dependencies: [m_dep, threads_dep],
)

# The benchmark compiles these itself, with other flags. Here they meet the warnings and the linter.
static_library('scalar-heston', 'peers/heston.c')
cminpack_dep = dependency('cminpack', required: false)
if cminpack_dep.found()
  static_library('lmder', 'peers/lmder.c', c_args: '-Wno-unknown-pragmas', dependencies: cminpack_dep.as_system())
endif
