"""What the page shows, read from a snapshot for its server and for the report alike."""
