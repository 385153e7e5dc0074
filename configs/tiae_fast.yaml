# One small backbone, for the lowest latency.
model:
  class_path: anomalib_tiae.Tiae
  init_args:
    preset: fast
