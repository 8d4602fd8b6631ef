"""Installing with pip, outside the checkout, in an environment that borrows our dependencies."""

import os
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path
from urllib.request import urlopen

import pytest

from plantlit import PlantlitError
from tests.support import REPOSITORY, cli, metrics, rows, small


def call(*arguments):
    done = subprocess.run(list(map(str, arguments)), capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture
def scripts(tmp_path):
    """The scripts of a new environment. It sees our packages, but not the link to the checkout."""
    venv.create(tmp_path / "env", symlinks=os.name != "nt")
    own = Path(sysconfig.get_path("purelib", "venv", {"base": tmp_path / "env"}))
    (borrowed := tmp_path / "borrowed").mkdir()
    for entry in Path(sysconfig.get_path("purelib")).iterdir():
        if "plantlit" not in entry.name:
            (borrowed / entry.name).symlink_to(entry)
    (own / "borrowed.pth").write_text(str(borrowed))
    return Path(sysconfig.get_path("scripts", "venv", {"base": tmp_path / "env"}))


def pip(scripts, *arguments):
    return call(scripts / "python", "-m", "pip", *arguments)


def check_pages(plantlit, photos):
    """The labelling page and the app have all the files that the checkout gives them."""
    label = [plantlit, "label", photos, "--out", "labels.csv", "--random", "true", "--browser", "false"]
    with subprocess.Popen(label, stdout=subprocess.PIPE, text=True) as process:
        try:
            address = process.stdout.readline().split()[-1]
            for name, page in (("index.html", ""), ("label.js", "label.js"), ("label.css", "label.css")):
                assert urlopen(address + page).read() == (REPOSITORY / "plantlit/labelling/static" / name).read_bytes()
        finally:
            process.kill()
    if (runtime := REPOSITORY / "node_modules/onnxruntime-web").is_dir():
        call(plantlit, "export", "run", "--format", "app", "--runtime", runtime, "--out", "app")
        static = REPOSITORY / "plantlit/phone/static"
        assert [file for file in static.rglob("*.*") if not Path("app", file.relative_to(static)).is_file()] == []


@pytest.mark.slow
def test_from_a_wheel_a_new_crop_is_installed_fitted_and_uninstalled(scripts, photos):
    call(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", "wheels", REPOSITORY)
    pip(scripts, "install", "--no-deps", *Path("wheels").iterdir())
    package = Path(call(scripts / "python", "-c", "import plantlit; print(plantlit.__path__[0])").strip())
    assert package.is_relative_to(scripts.parent)
    assert (package / "py.typed").is_file()
    plantlit = scripts / "plantlit"
    call(plantlit, "new-crop", "sweet potato")
    pip(scripts, "install", "--no-deps", "./plantlit-sweet-potato")
    assert "plantlit-sweet-potato 0.1.0" in call(plantlit, "plugins")
    assert "6 passed" in call(scripts / "python", "-m", "pytest", "plantlit-sweet-potato")
    config = "plantlit-sweet-potato/configs/sweet_potato.yaml"
    call(plantlit, "fit", "--config", config, "--data.root", photos, *small(), "--out", "run")
    pip(scripts, "uninstall", "--yes", "plantlit-sweet-potato")
    assert "sweet" not in call(plantlit, "plugins")
    call(plantlit, "predict", "run", photos / "healthy", "--out", "found.csv")
    assert {row["label"] for row in rows("found.csv")} == {"Healthy"}
    check_pages(plantlit, photos)


@pytest.mark.slow
def test_from_a_git_url_it_runs_the_same_job(scripts, photos, run_of, tmp_path):
    if not (REPOSITORY / ".git").exists() or not shutil.which("git"):
        pytest.skip("needs a git checkout")
    pip(scripts, "install", "--no-deps", f"git+{REPOSITORY.as_uri()}")
    call(scripts / "plantlit", "fit", "--data.root", photos, *small(), "--out", "run")
    assert metrics(tmp_path / "run")["heads"] == metrics(run_of("probe"))["heads"]
    check_pages(scripts / "plantlit", photos)


@pytest.mark.parametrize(
    ("name", "message"), [("../up", "can't name"), ("tomato", "already registers"), ("rice", "never overwritten")]
)
def test_new_crop_refuses_a_bad_or_taken_name(name, message, tmp_path):
    (tmp_path / "plantlit-rice").mkdir()
    with pytest.raises(PlantlitError, match=message):
        cli("new-crop", name)
