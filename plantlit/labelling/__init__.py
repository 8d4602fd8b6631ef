"""Labelling photos: which to ask for, the table that holds the answers, and the page."""
