"""What is asked of a model: all that depends on the kind of its targets."""
