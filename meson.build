project(
  'fusegrad',
  'c',
  version: '1.0.0',
  license: 'MIT',
  meson_version: '>=0.64',
  default_options: ['c_std=c11', 'buildtype=release', 'warning_level=3', 'default_library=both'],
)

cc = meson.get_compiler('c')
add_project_arguments(
  '-D_GNU_SOURCE',
  '-ffp-contract=off',
  '-Wshadow',
  '-Wstrict-prototypes',
  '-Wmissing-prototypes',
  '-Wvla',
  '-Wno-missing-field-initializers',
  language: 'c',
)

m_dep = cc.find_library('m')
threads_dep = dependency('threads')
cc.check_header('uthash.h', required: true)
library_deps = [
  m_dep,
  threads_dep,
  cc.find_library('dl', required: false),
  dependency('libxxhash', version: '>=0.8'),
  dependency('sleef'),
]
jansson_dep = dependency('jansson', version: '>=2.10', required: get_option('safetensors'))
klu_deps = []
foreach name : ['klu', 'camd']
  header = 'suitesparse/@0@.h'.format(name)
  klu_deps += cc.find_library(name, has_headers: header, required: get_option('sparse_solve'))
endforeach
has_klu = klu_deps[0].found() and klu_deps[1].found()
has_dlpack = cc.has_header('dlpack/dlpack.h', required: get_option('dlpack'))
library_deps += [jansson_dep, klu_deps]

public_includes = include_directories('include')
private_includes = include_directories('.')
subdir('jit')
subdir('src')
subdir('src/kernels')

# What a cached kernel depends on: the compiler, and how the back ends build and launch its output.
embedded = custom_target(
  output: 'embedded.c',
  command: [
    find_program('tools/embed.py'),
    '--root', meson.current_source_dir(),
    '--output', '@OUTPUT@',
    '--embed', prelude_files,
    '--digest', jit_sources, jit_headers, kernel_builders,
  ],
)

library_sources = [
  jit_sources,
  runtime_sources,
  kernel_sources,
  training_sources,
  jansson_dep.found() ? safetensors_sources : [],
  has_dlpack ? files('src/io/dlpack.c') : [],
  fit_sources,
  sparse_sources,
  has_klu ? sparse_solve_sources : [],
  embedded,
]
library_options = {
  'c_args': '-DFG_VERSION="@0@"'.format(meson.project_version()),
  'include_directories': [public_includes, private_includes],
  'dependencies': library_deps,
}
soversion = '1' # it stays, since every release keeps the ABI of those before it
fusegrad_lib = library(
  'fusegrad',
  library_sources,
  kwargs: library_options,
  gnu_symbol_visibility: 'hidden',
  version: meson.project_version(),
  soversion: soversion,
  install: true,
)
fusegrad_dep = declare_dependency(link_with: fusegrad_lib, include_directories: public_includes)
meson.override_dependency('fusegrad', fusegrad_dep)

mpi_dep = dependency('ompi-c', required: get_option('mpi'))
install_subdir(
  'include/fusegrad',
  install_dir: get_option('includedir'),
  exclude_files: mpi_dep.found() ? [] : ['mpi.h'],
)
import('pkgconfig').generate(
  fusegrad_lib,
  description: 'Fused forward-and-backward kernels from C callbacks',
)

if mpi_dep.found()
  subdir('src/mpi')
endif

subdir('src/cli')
fusegrad_cli = executable(
  'fusegrad',
  cli_sources,
  dependencies: [fusegrad_dep, m_dep, cli_deps],
  install: true,
  install_rpath: '$ORIGIN/..' / get_option('libdir'),
)
subdir('packaging')
if get_option('python')
  subdir('python')
endif

if get_option('tests').enabled() or (get_option('tests').auto() and not meson.is_subproject())
  test_env = environment({
    'FUSEGRAD_STRICT': '1',
    'FUSEGRAD_CACHE_DIR': meson.current_build_dir() / 'test-cache',
    'FUSEGRAD_CACHE_MB': '4096', # Unoptimized PTX is bulky.
  })
  if get_option('test_driver') == 'stand-in'
    test_env.prepend('LD_LIBRARY_PATH', meson.current_build_dir() / 'tests/gpusim')
  elif get_option('test_driver') != 'system'
    test_env.prepend('LD_LIBRARY_PATH', get_option('test_driver'))
  endif

  # The toolkit's headers serve a few tests and one example, and nothing that is installed.
  fs = import('fs')
  cuda_root = get_option('test_toolkit')
  nvcc = find_program('nvcc', '/usr/local/cuda/bin/nvcc', required: false)
  if cuda_root == '' and nvcc.found()
    cuda_root = fs.parent(fs.parent(nvcc.full_path()))
  endif
  has_cuda_headers = cuda_root != '' and fs.exists(cuda_root / 'include/cuda.h')
  cuda_include_dir = has_cuda_headers ? cuda_root / 'include' : ''

  has_cpp = add_languages('cpp', native: false, required: get_option('tests'))
  subdir('examples')
  subdir('bench')
  subdir('tests')
endif
