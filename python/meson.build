if not has_dlpack
  error('The Python package needs the header of DLPack: install libdlpack-dev')
endif
python = import('python').find_installation(pure: false)
if python.language_version().version_compare('<3.11')
  error('The Python package needs Python 3.11 or later')
endif

subdir('fusegrad')
