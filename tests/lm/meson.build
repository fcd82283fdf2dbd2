tiny_model = static_library(
  'tiny_model',
  'tiny.c',
  include_directories: harness_includes,
)

foreach name : ['cache', 'decoder', 'linear_loss'] + (jansson_dep.found() ? ['examples', 'folders'] : [])
  program = executable(
    'test_lm_' + name,
    'test_@0@.c'.format(name),
    name == 'examples' ? ['../cli/files.c', '../cli/run.c', '../../examples/generator.c'] : [],
    c_args: '-DFUSEGRAD_PROGRAM="../../fusegrad"',
    link_with: [tiny_model, tape_rig, rigs['structure']],
    dependencies: [harness_dep, jansson_dep],
  )
  test(
    'lm-' + name,
    program,
    depends: name == 'examples' ? [generate, train_lm] : [],
    env: test_env,
    suite: 'lm',
    timeout: 900,
  )
endforeach

if jansson_dep.found()
  executable(
    'crosscheck_decoder',
    '../crosscheck/decoder.c',
    link_with: tiny_model,
    include_directories: harness_includes,
    dependencies: fusegrad_dep,
  )
endif
