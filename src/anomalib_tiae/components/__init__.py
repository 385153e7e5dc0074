"""What both models share: spaces, self-pacing, calibration and the training loop."""

# Loading this registers the models, which imports every component. So it must not begin inside one of them.
import anomalib.models  # noqa: F401
