"""Adaptive feature fusion, for tomato leaf diseases: Yang et al., 2024, article 2095-5553(2024)10-0241-06."""
