places = {
  'version': meson.project_version(),
  'soversion': soversion,
  'libdir': get_option('prefix') / get_option('libdir'),
  'includedir': get_option('prefix') / get_option('includedir'),
}
foreach name : get_option('default_library') == 'static' ? [] : ['fusegradConfig', 'fusegradConfigVersion']
  configure_file(
    input: name + '.cmake.in',
    output: name + '.cmake',
    configuration: places,
    install_dir: get_option('libdir') / 'cmake/fusegrad',
    install_tag: 'devel',
  )
endforeach

if fusegrad_cli.found()
  install_man('fusegrad.1')
endif
