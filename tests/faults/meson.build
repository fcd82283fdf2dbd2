jobs = static_library('faults_jobs', 'jobs.c', 'workspace.c', include_directories: harness_includes)
foreach name : ['locale', 'sweeps']
  test(
    'faults-' + name,
    executable('test_faults_' + name, 'test_@0@.c'.format(name), export_dynamic: true, link_with: jobs, dependencies: harness_dep),
    depends: comma_locale,
    env: test_env,
    suite: 'driver',
    timeout: 600,
  )
endforeach

# Too long for every run of the tests.
executable('soak', 'soak.c', dependencies: harness_dep)
