fit_tests = {'batch': [], 'loops': [], 'minimize': [], 'single': [], 'verdicts': []}
cminpack_dep = dependency('cminpack', required: false)
if cminpack_dep.found()
  fit_tests += {'claims': cminpack_dep.as_system()}
endif

foreach name, more : fit_tests
  program = executable(
    'test_fit_' + name,
    'test_@0@.c'.format(name),
    link_with: [tape_rig, rigs['structure']],
    dependencies: [harness_dep, more],
  )
  test('fit-' + name, program, env: test_env, suite: 'fit', timeout: 600)
  test_programs += {'fit-' + name: program}
endforeach
