"""Fuzz targets for the parsers that Limpet implements itself. The tests also run them on seeded input."""
