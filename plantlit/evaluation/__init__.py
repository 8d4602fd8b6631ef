"""Judging models and data sets."""
