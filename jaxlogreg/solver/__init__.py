"""From a source to estimates with a verdict. It runs on the host, in NumPy."""
