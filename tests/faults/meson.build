jobs = static_library('faults_jobs', 'jobs.c', 'workspace.c', include_directories: harness_includes, dependencies: check_dep)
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
executable(
  'soak',
  'soak/endurance.c',
  'soak/function_limits.c',
  'soak/growth.c',
  'soak/index_limits.c',
  'soak/limits.c',
  'soak/main.c',
  'soak/meter.c',
  'soak/part_limits.c',
  'soak/workloads.c',
  dependencies: harness_dep,
)
