# A larger working size and memory, for the smallest defects.
model:
  class_path: anomalib_tiae.Tiae
  init_args:
    preset: accurate
