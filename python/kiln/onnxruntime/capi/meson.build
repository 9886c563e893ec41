modules = [
  '__init__.py',
  'onnxruntime_pybind11_state.py',
]
python.install_sources(modules, subdir: 'kiln/onnxruntime/capi')
foreach module : modules
  import('fs').copyfile(module)
endforeach
