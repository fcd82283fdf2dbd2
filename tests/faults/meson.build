test(
  'faults-sweeps',
  executable('test_faults_sweeps', 'test_sweeps.c', 'jobs.c', export_dynamic: true, dependencies: harness_dep),
  env: test_env,
  suite: 'driver',
  timeout: 600,
)

# Too long for every run of the tests.
executable('soak', 'soak.c', dependencies: harness_dep)
