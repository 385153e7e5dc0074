# The published method, with this project's choices for what the paper leaves open (docs/methods.md).
model:
  class_path: anomalib_tiae.Glo
  init_args:
    preset: paper
