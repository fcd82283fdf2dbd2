foreach name : ['batch', 'minimize', 'single']
  program = executable(
    'test_fit_' + name,
    'test_@0@.c'.format(name),
    link_with: [tape_rig, rigs['structure']],
    dependencies: harness_dep,
  )
  test('fit-' + name, program, env: test_env, suite: 'fit', timeout: 600)
endforeach
