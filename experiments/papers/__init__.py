"""What the scripts that reproduce the papers share: data, methods, search, results and tables."""
