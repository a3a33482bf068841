"""The changes that users make: tags, names, merges, splits and forgetting."""
