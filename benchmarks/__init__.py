"""Measurements on real photos. Run each as `python -m benchmarks.NAME --help`."""
