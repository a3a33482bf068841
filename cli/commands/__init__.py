"""One module per command, named after it. Each imports what is heavy only when it runs."""
