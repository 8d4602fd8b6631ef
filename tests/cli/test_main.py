import errno
import signal
import sys
from unittest.mock import patch

import pytest
import torch

from plantlit import PlantlitError
from plantlit.cli import main


@pytest.mark.parametrize(
    ("error", "status", "message"),
    [
        (PlantlitError("No photos."), 1, "No photos."),
        (KeyboardInterrupt(), 130, "Stopped."),
        (OSError(errno.ENOSPC, "No space left on device", "run"), 1, "No space left on device: run."),
        (torch.OutOfMemoryError("CUDA out of memory."), 1, "lower --data.batch_size or --data.image_size."),
    ],
)
def test_a_failure_is_one_line_and_a_status(error, status, message, capsys):
    with patch.object(main, "run", side_effect=error), patch.object(signal, "signal"), patch.object(sys, "argv", []):  # noqa: SIM117
        with pytest.raises(SystemExit, match=str(status)):
            main.main()
    (line,) = capsys.readouterr().err.splitlines()
    assert line.endswith(message)
