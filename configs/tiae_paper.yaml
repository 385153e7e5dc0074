# The published network and schedule. On a CPU, one class takes days.
model:
  class_path: anomalib_tiae.Tiae
  init_args:
    preset: paper
