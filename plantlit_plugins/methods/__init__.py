"""One file per method, or a folder with its plain `network` and its Lightning `module`."""
