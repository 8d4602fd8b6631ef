"""Which photos are related, and keeping them on one side of a split."""
