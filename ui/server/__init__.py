"""The server behind `runlake ui`."""
