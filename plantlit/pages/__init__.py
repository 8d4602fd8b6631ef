"""What people read: the report, the audit and the model card."""
