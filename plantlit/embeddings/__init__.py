"""Backbones, and the store that runs each of them over a photo only once."""
