"""Times jaxlogreg beside its peers. Run `python -m benchmarks --help`."""
