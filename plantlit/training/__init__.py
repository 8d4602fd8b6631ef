"""The Lightning side: the base data module, the base method, callbacks and searches."""
