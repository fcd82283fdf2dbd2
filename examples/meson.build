# Each example checks its calls, and most their results too, so they double as tests.
examples = [
  'first_loss',
  'robust_regression',
  'three_ways',
  'cache_demo',
  'black_scholes',
  'ode_fit',
  'garch',
  'heston',
  'point_clouds',
  'box_regression',
  'bundle_adjustment',
  'cross_entropy',
  'linear_layer',
  'attention_decode',
  'xor',
]
foreach name : examples
  example = executable(name, name + '.c', dependencies: [fusegrad_dep, m_dep])
  test('example-' + name, example, env: test_env, suite: 'examples', timeout: 300)
endforeach

if has_cpp
  example = executable('template_loss', 'template_loss.cpp', override_options: 'cpp_std=c++17', dependencies: fusegrad_dep)
  test('example-template_loss', example, env: test_env, suite: 'examples', timeout: 300)
endif

localize_spots = executable('localize_spots', 'localize_spots.c', dependencies: [fusegrad_dep, m_dep])
test('example-localize_spots', localize_spots, args: '100', env: test_env, suite: 'examples', timeout: 300)

if jansson_dep.found()
  generate = executable('generate', 'generate.c', 'generator.c', dependencies: [fusegrad_dep, m_dep])
  train_lm = executable('train_lm', 'train_lm.c', 'generator.c', 'progress.c', dependencies: [fusegrad_dep, m_dep])
endif

if mpi_dep.found()
  executable('sharded_fit', 'sharded_fit.c', dependencies: [fusegrad_mpi_dep, m_dep])
endif

if has_klu
  conductivity = executable('conductivity', 'conductivity.c', dependencies: [fusegrad_dep, m_dep])
  sparse_solve = executable('sparse_solve', 'sparse_solve.c', 'matrix_market.c', dependencies: [fusegrad_dep, m_dep])
endif

zlib_dep = dependency('zlib', required: false)
if jansson_dep.found() and zlib_dep.found()
  executable('fashion_mnist', 'fashion_mnist.c', 'idx.c', 'progress.c', dependencies: [fusegrad_dep, zlib_dep])
  if mpi_dep.found()
    executable('fashion_mnist_mpi', 'fashion_mnist.c', 'idx.c', 'progress.c', c_args: '-DWITH_MPI', dependencies: [fusegrad_mpi_dep, zlib_dep])
  endif
endif

if cuda_include_dir != '' and fs.exists(cuda_root / 'lib64/stubs/libcuda.so')
  example = executable(
    'cuda_graph',
    'cuda_graph.c',
    c_args: ['-isystem', cuda_include_dir],
    link_args: ['-L' + cuda_root / 'lib64/stubs', '-lcuda'],
    dependencies: fusegrad_dep,
  )
  test('example-cuda_graph', example, env: test_env, suite: 'examples', timeout: 300)
endif
