# These are the objects that the command was linked from.
cli_table_objects = fusegrad_cli.extract_objects(cli_table_sources)

foreach name : ['table', 'layouts']
  program = executable(
    'test_cli_' + name,
    'test_' + name + '.c',
    'files.c',
    objects: cli_table_objects,
    include_directories: '../../src/cli',
    dependencies: [harness_dep, cli_deps],
  )
  test('cli-' + name, program, env: test_env, suite: 'cli', timeout: 300)
endforeach

foreach name : ['eval', 'fit', 'commands']
  program = executable(
    'test_cli_' + name,
    'test_' + name + '.c',
    'files.c',
    'run.c',
    c_args: '-DFUSEGRAD_PROGRAM="../../fusegrad"',
    dependencies: [harness_dep, cli_deps],
  )
  test('cli-' + name, program, depends: fusegrad_cli, env: test_env, suite: 'cli', timeout: 300)
endforeach
