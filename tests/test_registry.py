import subprocess
import sys

import pytest

from plantlit import PlantlitError, registry
from tests.support import cli, small


def test_all_that_we_ship_is_registered():
    assert {
        kind: " ".join(p.name for p in registry.plugins(kind) if p.package == "plantlit") for kind in registry.KINDS
    } == {
        "datamodules": "cotton_boll cotton_disease cotton_seedling demo photos sugarcane tomato",
        "methods": "adaptive_fusion cnn_xgboost finetune probe small_cnn xeffda",
        "networks": "AdaptiveFusionNetwork CnnXgboostNetwork FinetuneNetwork KernelNetwork LinearNetwork "
        "SmallCnnNetwork XEffDaNetwork",
        "callbacks": "xgboost",
    }


def test_an_unknown_name_suggests_the_nearest():
    with pytest.raises(PlantlitError, match="did you mean 'finetune'"):
        registry.find("methods", "fintune")


def test_a_clash_names_both_packages(install):
    install("rival", "class Probe: ...", methods=("probe", "Probe"))
    with pytest.raises(PlantlitError, match="plantlit and rival"):
        registry.find("methods", "probe")


def test_a_broken_plugin_breaks_only_itself(install, photos, capsys):
    install("shaky", "import not_there", methods=("wobble", "Wobble"))
    cli("plugins")
    assert "shaky 1.0" in capsys.readouterr().out
    cli("fit", "--data.root", photos, *small(), "--xgboost", "false")
    assert "Test accuracy: 100.0%" in capsys.readouterr().out
    for arguments in (["fit", "--model", "wobble"], ["plugins", "--check"]):
        with pytest.raises(PlantlitError, match=r"package shaky is broken .*not_there"):
            cli(*arguments)


@pytest.mark.parametrize("argument", ["--help", "plugins"])
def test_help_and_plugins_answer_without_torch(argument):
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "plantlit", argument], capture_output=True, text=True
    )
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert done.returncode == 0
    assert "plantlit.cli.main" in imported
    assert "torch" not in imported
