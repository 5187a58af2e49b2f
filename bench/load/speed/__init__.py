"""Measures the delay, CPU and memory that Limpet adds, beside a direct connection and a bare relay."""
