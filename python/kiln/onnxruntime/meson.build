modules = [
  '__init__.py',
  '__main__.py',
  '_declarations.py',
  '_options.py',
  '_session.py',
  '_values.py',
  '_variants.py',
]
python.install_sources(modules, subdir: 'kiln/onnxruntime')
foreach module : modules
  import('fs').copyfile(module)
endforeach
subdir('capi')
