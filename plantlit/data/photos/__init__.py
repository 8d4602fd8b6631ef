"""From a file to a network's pixels, and the caches that keep them."""
