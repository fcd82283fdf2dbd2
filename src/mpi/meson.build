mpi_lib = library(
  'fusegrad-mpi',
  'mpi.c',
  dependencies: [fusegrad_dep, mpi_dep.as_system()],
  gnu_symbol_visibility: 'hidden',
  version: meson.project_version(),
  soversion: soversion,
  install: true,
  install_rpath: '$ORIGIN',
)
fusegrad_mpi_dep = declare_dependency(link_with: mpi_lib, dependencies: [fusegrad_dep, mpi_dep.as_system()])
meson.override_dependency('fusegrad-mpi', fusegrad_mpi_dep)
import('pkgconfig').generate(
  mpi_lib,
  description: 'fusegrad over many machines',
  requires: ['fusegrad', 'ompi-c'],
)
