"""Which run each history belongs to, and how runs relate."""
