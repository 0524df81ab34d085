"""Times the operators against their peers. Run `python -m benchmarks --help`."""
