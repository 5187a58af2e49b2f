"""Sockets and protocols. A transport knows neither dialects' insides nor policy."""
