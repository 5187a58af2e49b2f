"""Times history search and start-up against the size of the archive."""
