"""The commands, one package for each heading of `party --help`."""
