"""The app that takes a model to a phone. Its pages and scripts are in `static`."""
