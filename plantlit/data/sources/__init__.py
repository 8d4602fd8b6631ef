"""The layouts that photos come in, each read into a dataset."""
