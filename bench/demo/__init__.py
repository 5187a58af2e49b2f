"""A keyless conversation through the real proxy, for `limpet demo`."""
