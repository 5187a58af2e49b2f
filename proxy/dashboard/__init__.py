"""The dashboard: static files, and a read-only JSON API behind a token."""

PATH = "/_limpet/dashboard/"
