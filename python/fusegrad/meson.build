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

foreach name : [
  '__init__.py',
  '_array.py',
  '_core.pyi',
  '_expr.py',
  '_fit.py',
  '_libraries.py',
  '_math.py',
  '_place.py',
  '_traced.py',
  '_transforms.py',
  'py.typed',
  'torch.py',
]
  import('fs').copyfile(name, kwargs: placing)
endforeach
