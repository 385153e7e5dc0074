"""Reading pictures and sounds, and the datamodules."""
