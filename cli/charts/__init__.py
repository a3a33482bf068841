"""Charts, in the terminal and as pictures."""
