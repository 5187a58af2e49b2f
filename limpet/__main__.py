"""`python -m limpet`."""

from limpet.main import main

main()
