# Only a wheel installs the package. It is also laid out in the build folder, ready to import.
placing = {
  'install': get_option('default_library') == 'static',
  'install_dir': python.get_install_dir(subdir: 'fusegrad'),
  'install_tag': 'python-runtime',
}

python_core = shared_module(
  '_core.abi3',
  '../core/calls.c',
  '../core/expressions.c',
  '../core/fits.c',
  '../core/guards.c',
  '../core/interrupts.c',
  '../core/loops.c',
  '../core/module.c',
  '../core/operands.c',
  '../core/tensors.c',
  name_prefix: '',
  c_args: ['-DPy_LIMITED_API=0x030b0000', '-isystem', python.get_path('include')],
  dependencies: fusegrad_dep,
  gnu_symbol_visibility: 'hidden',
  link_args: '-Wl,--exclude-libs,ALL',
  kwargs: placing,
)

custom_target(
  input: meson.project_source_root() / 'include/fusegrad/expr.h',
  output: '_functions.py',
  command: [find_program('../../tools/python_functions.py'), '@INPUT@'],
  capture: true,
  build_by_default: true,
  kwargs: placing,
)

foreach name : [
  '__init__.py',
  '_arguments.py',
  '_array.py',
  '_bytecode.py',
  '_core.pyi',
  '_dynamo.py',
  '_expr.py',
  '_fit.py',
  '_guards.py',
  '_libraries.py',
  '_loops.py',
  '_math.py',
  '_place.py',
  '_plain_loops.py',
  '_retracer.py',
  '_states.py',
  '_torch_operators.py',
  '_traced.py',
  '_transforms.py',
  '_uses.py',
  'py.typed',
  'torch.py',
]
  import('fs').copyfile(name, kwargs: placing)
endforeach
