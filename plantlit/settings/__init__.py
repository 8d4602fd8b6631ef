"""From a command line, a config or Python's arguments to checked settings."""
