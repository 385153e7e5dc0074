"""GLO: a decoder of learned latents, and an encoder trained on its output."""

import anomalib_tiae.components  # noqa: F401 (see there why it comes first)
