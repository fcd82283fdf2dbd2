launch = find_program('launch')
foreach name : ['joining', 'losses', 'training']
  program = executable(
    'test_mpi_' + name,
    'test_@0@.c'.format(name),
    '../../src/mpi/mpi.c',
    link_with: [tape_rig, rigs['structure']],
    dependencies: [harness_dep, mpi_dep.as_system()],
  )
  foreach ranks : ['1', '2', '3']
    test(
      'mpi-@0@-@1@'.format(name, ranks),
      launch,
      args: [ranks, program],
      env: test_env,
      suite: 'mpi',
      priority: ranks == '1' ? 1 : 0, # One rank compiles the kernels, which each of several would.
      timeout: 300,
    )
  endforeach
endforeach

resumable = executable('resumable', 'resumable.c', include_directories: private_includes, dependencies: fusegrad_mpi_dep)
test('mpi-recovery', find_program('recovery'), args: resumable, env: test_env, suite: 'mpi', timeout: 300)
