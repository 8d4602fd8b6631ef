"""Checks for plugin authors. Each raises an AssertionError that says what to change."""

from plantlit.testing.data import DATA_CHECKS
from plantlit.testing.methods import METHOD_CHECKS
from plantlit.testing.parametrize import parametrize_data_checks, parametrize_method_checks

__all__ = ["DATA_CHECKS", "METHOD_CHECKS", "parametrize_data_checks", "parametrize_method_checks"]
