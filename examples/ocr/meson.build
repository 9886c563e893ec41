# Without these two libraries the example is left out, and so is all that depends on it.
stb = dependency('stb', include_type: 'system', required: false, disabler: true)
yaml = dependency('yaml-0.1', required: false, disabler: true)

ocr = executable(
  'kiln-ocr',
  'alphabet.c', 'boxes.c', 'detect.c', 'main.c', 'model.c', 'image.c', 'recognise.c', 'support.c',
  dependencies: [kiln, libm, stb, yaml],
)
