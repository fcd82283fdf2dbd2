test(
  'release-1.0',
  executable('v1_0', 'v1_0.c', dependencies: [fusegrad_dep, m_dep]),
  args: ['open', meson.current_source_dir() / '1.0'],
  env: test_env,
  suite: 'driver',
  timeout: 300,
)
