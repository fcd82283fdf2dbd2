survey = static_library(
  'survey',
  'reference.c',
  'samples.c',
  'survey.c',
  include_directories: harness_includes,
  dependencies: [check_dep, mpfr_dep],
)
contract_file = custom_target(
  input: 'contract.tsv',
  output: 'contract.tsv',
  command: ['cp', '@INPUT@', '@OUTPUT@'],
  build_by_default: true,
)

foreach name : ['values', 'slopes', 'curvature', 'integers', 'normal', 'contract']
  program = executable(
    'test_numerics_' + name,
    'test_@0@.c'.format(name),
    name == 'contract' ? 'cases.c' : [],
    link_with: survey,
    dependencies: [harness_dep, mpfr_dep],
  )
  test('numerics-' + name, program, depends: contract_file, env: test_env, suite: 'numerics', timeout: 300)
endforeach

executable('ulp_table', 'ulp_table.c', link_with: survey, dependencies: [harness_dep, mpfr_dep])
