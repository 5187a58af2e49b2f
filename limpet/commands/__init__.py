"""One module for each command; `limpet.main` finds them by name."""
