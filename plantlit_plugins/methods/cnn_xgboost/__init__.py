"""CNN-XGBoost, for cotton leaf diseases: Jiangsu Agricultural Sciences, 2024 (13), p. 205."""
