"""`python -m s2s_export`, which is how torchrun starts the s2s command."""

from s2s_export.cli.main import main

main()
