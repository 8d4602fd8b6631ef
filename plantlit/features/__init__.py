"""From pixels to embeddings: what is computed, by which engine, and the store that keeps them."""
