# Each target is a test that replays its seeds, among which are all that the fuzzer has found.
has_fuzzer = get_option('test_fuzzer')
foreach name, objects : {'cache_entry': [], 'formula': [], 'safetensors': [], 'table': cli_table_objects}
  program = executable(
    'fuzz_' + name,
    name + '.c',
    has_fuzzer ? [] : 'replay.c',
    objects: objects,
    include_directories: harness_includes,
    link_with: internals,
    link_args: has_fuzzer ? '-fsanitize=fuzzer' : [],
    dependencies: [library_deps, cli_deps],
  )
  test('fuzz-' + name, program, args: meson.current_source_dir() / 'seeds' / name, env: test_env, suite: 'fuzz')
endforeach
