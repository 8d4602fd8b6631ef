"""Anyone's photos."""

from plantlit import DataModule


class Photos(DataModule):
    """Any labelled photos: class folders, split folders, a label table or an export of boxes."""
