"""What a commit has to tell: stalled runs, new findings and rejections, and their notices."""
