"""The release. It stands here because reading package metadata would slow every command's start."""

VERSION = "0.2.0"
