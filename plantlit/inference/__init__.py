"""Saved models and prediction. Nothing here imports Lightning, so that it starts fast."""
