# TIAE on pixels, tuned to find whole wrong pictures in minutes on a CPU.
model:
  class_path: anomalib_tiae.Tiae
  init_args:
    backbone: null
    level: image
