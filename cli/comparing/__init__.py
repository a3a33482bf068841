"""What the commands that rank and compare runs share."""
