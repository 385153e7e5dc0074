"""TIAE: erase information, restore it, and score what could not be restored."""

import anomalib_tiae.components  # noqa: F401 (see there why it comes first)
