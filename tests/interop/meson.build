foreach name : has_dlpack ? ['dlpack', 'export'] : ['export']
  program = executable(
    'test_interop_' + name,
    'test_@0@.c'.format(name),
    '../cli/files.c',
    link_with: rigs['structure'],
    dependencies: harness_dep,
  )
  test('interop-' + name, program, env: test_env, suite: 'interop', timeout: 300)
endforeach

if has_cpp
  program = executable(
    'test_interop_cpp',
    'test_cpp.cpp',
    override_options: 'cpp_std=c++17',
    cpp_args: '-Wshadow',
    dependencies: harness_dep,
  )
  test('interop-cpp', program, env: test_env, suite: 'interop', timeout: 300)
endif
