export_rig = static_library('export_rig', 'examples.c', 'exported.c', '../cli/files.c', include_directories: harness_includes, dependencies: check_dep)
foreach name : ['export', 'export_loops', 'export_ops', 'export_structure'] + (has_dlpack ? ['dlpack'] : [])
  program = executable(
    'test_interop_' + name,
    'test_@0@.c'.format(name),
    link_with: [export_rig, rigs['structure']],
    dependencies: harness_dep,
  )
  test('interop-' + name, program, env: test_env, suite: 'interop', timeout: 300)
endforeach

foreach name : has_cpp ? ['cpp', 'cpp_loops', 'cpp_ops'] : []
  program = executable(
    'test_interop_' + name,
    'test_@0@.cpp'.format(name),
    override_options: 'cpp_std=c++17',
    cpp_args: '-Wshadow',
    dependencies: harness_dep,
  )
  test('interop-' + name, program, env: test_env, suite: 'interop', timeout: 300)
endforeach
