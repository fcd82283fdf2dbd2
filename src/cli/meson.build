# The table reader and what it stands on, which its tests link directly.
cli_table_sources = files(
  'alloc.c',
  'number.c',
  'report.c',
  'table/columns.c',
  'table/decimal.c',
  'table/file.c',
  'table/header.c',
  'table/marks.c',
  'table/rows.c',
  'table/table.c',
  'text.c',
)

cli_sources = cli_table_sources + files(
  'cache.c',
  'eval.c',
  'explain.c',
  'export.c',
  'fit/fit.c',
  'fit/parse.c',
  'fit/plot.c',
  'fit/print.c',
  'fit/rows.c',
  'fit/solve.c',
  'fit/svg.c',
  'info.c',
  'json.c',
  'main.c',
  'model.c',
  'options.c',
  'progress.c',
)

cli_deps = [
  dependency('jansson', required: get_option('cli'), disabler: true),
  meson.get_compiler('c').find_library(
    'csv',
    has_headers: 'csv.h',
    required: get_option('cli'),
    disabler: true,
  ),
]
