"""Bringing stored runs together with new logs, and entering the outcome in the ledger."""
