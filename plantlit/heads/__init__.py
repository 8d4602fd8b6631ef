"""What is fitted on embeddings, with no Trainer."""
