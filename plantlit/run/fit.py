"""Claiming a folder and the devices, and fitting in them."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from plantlit import distributed
from plantlit.errors import PlantlitError
from plantlit.run.devices import launched
from plantlit.run.folder import check_unused, locked, new_folder, write_config
from plantlit.run.job import Job
from plantlit.run.stages import STAGES, Run, run_stages


def fit(job: Job, out: Path | None, resume: bool = False) -> Path | None:
    """The finished run's folder; None on all ranks but the first."""
    network_class = job.check()
    with launched(job.trainer) as device, _claimed(job, out, resume) as folder:
        return run_stages(STAGES, Run(job, folder, job.store_on(device), network_class))


@contextmanager
def _claimed(job: Job, out: Path | None, resume: bool) -> Iterator[Path]:
    with ExitStack() as held:

        def claim() -> Path:
            folder = out or new_folder(job.name)
            if not resume:
                check_unused(folder)
            held.enter_context(locked(folder))
            if not resume:
                check_unused(folder)  # Again, now that nobody else can get in.
                write_config(folder / "config.yaml", job.config)
            return folder

        folder, first = distributed.TOGETHER.once(claim), distributed.rank() == 0
        try:
            yield folder
        except PlantlitError:
            if first and not resume and not (folder / "split.csv").exists():
                (folder / "config.yaml").unlink()  # The photos were refused: leave the folder free for the next try.
            raise
