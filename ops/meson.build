ops_sources = files(
  'activation.c',
  'assertions.c',
  'binary.c',
  'bitcast.c',
  'compose.c',
  'constant.c',
  'control.c',
  'convolution.c',
  'convolution_transposed.c',
  'cumsum.c',
  'data_sizes.c',
  'fft/plan.c',
  'fourier.c',
  'gather.c',
  'indices.c',
  'layout.c',
  'matmul.c',
  'non_max_suppression.c',
  'normalisation.c',
  'op.c',
  'padding.c',
  'pooling.c',
  'quantization.c',
  'random.c',
  'reduction.c',
  'resize.c',
  'roi_pooling.c',
  'scatter.c',
  'shape.c',
  'slicing.c',
  'topk.c',
  'unary.c',
  'window.c',
)

# The FFT's kernel is compiled for each element type and ISA. It views scalar arrays as arrays of
# complex numbers and of vectors. Without FMA, every version gives the same bits.
fft_isas = {'': []}
if host_machine.cpu_family() == 'x86_64'
  fft_isas += {'_avx2': ['-mavx2']}
endif
fft_kernels = []
foreach bits : ['32', '64']
  foreach suffix, flags : fft_isas
    name = 'fft_kernels_f' + bits + suffix
    fft_kernels += static_library(
      name, 'fft/kernel.c',
      c_args: flags + ['-DFFT_BITS=' + bits, '-DFFT_KERNELS=' + name, '-fno-strict-aliasing', '-ffp-contract=off'],
      include_directories: headers,
      override_options: optimization_override,
    )
  endforeach
endforeach
