"""plantlit beside fastai and AutoGluon. Each peer runs in an environment of its own."""
