"""Fine-tuning any backbone."""
