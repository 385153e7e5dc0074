# GLO on backbone features. Add --data to train it; docs/settings.md lists the other arguments.
model:
  class_path: anomalib_tiae.Glo
  init_args:
    contamination: auto
    false_alarm_rate: 0.01
    review_rate: 0.04
