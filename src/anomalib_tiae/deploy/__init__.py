"""Export, quantisation, and the runtime, which needs no torch."""

import os

# OpenVINO and NNCF report their use over the network from the moment they are imported, unless told not to.
os.environ.setdefault("OPENVINO_TELEMETRY_OPTOUT", "1")
