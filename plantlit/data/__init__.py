"""From files on disk to a split of decoded photos."""
