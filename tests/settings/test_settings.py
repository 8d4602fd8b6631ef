import inspect
import json
import re

import pytest
import yaml

from plantlit import PlantlitError, registry
from plantlit.cli.main import COMMANDS
from plantlit.settings.job import Settings
from tests.support import METHODS, REPOSITORY, cli, scenes, small


def job(*arguments):
    parser = Settings.of("fit")
    return parser.job(parser.parsed(list(map(str, arguments))), {})


@pytest.mark.parametrize("name", METHODS)
def test_a_method_chosen_by_name_gets_its_own_defaults_and_no_others(name, tmp_path):
    cls = registry.find("methods", name).load()
    defaults = {key: parameter.default for key, parameter in inspect.signature(cls).parameters.items()}
    (tmp_path / "a.yaml").write_text(f"model: {{class_path: {name}}}")
    for arguments in (
        ["--model", name],
        ["-c", "a.yaml"],
        ["-c", REPOSITORY / "configs" / "demo.yaml", "--model", name],
    ):
        method = job(*arguments).method
        assert (type(method), method.arguments) == (cls, defaults)


def test_settings_given_before_the_crop_are_kept():
    data = job("--data.root", "here", "--data", "sugarcane").data
    assert (type(data).__name__, data.source.name) == ("Sugarcane", "here")


def test_a_printed_config_gives_the_same_job_and_the_command_line_overrides_it(tmp_path, capsys):
    arguments = ["--model", "small_cnn", "--model.depth", 3, "--data.label_map", json.dumps({"a": "b", "c": None})]
    with pytest.raises(SystemExit, match="0"):
        job(*arguments, "--print_config")
    (tmp_path / "a.yaml").write_text(capsys.readouterr().out)
    assert job("--config", "a.yaml").config == job(*arguments).config
    assert job("--config", "a.yaml", "--model.depth", 2).method.depth == 2


def test_callbacks_come_by_registered_name_or_from_lightning(tmp_path):
    callbacks = [{"class_path": "xgboost", "init_args": {"rounds": 7}}, {"class_path": "LearningRateMonitor"}]
    (tmp_path / "a.yaml").write_text(yaml.dump({"trainer": {"callbacks": callbacks}}))
    ours, theirs = job("--config", "a.yaml").trainer["callbacks"]
    assert (ours.head.rounds, type(theirs).__name__) == (7, "LearningRateMonitor")


@pytest.mark.parametrize("command", COMMANDS)
def test_each_command_has_help(command, capsys):
    with pytest.raises(SystemExit, match="0"):
        cli(command, "--help")
    assert " ".join(COMMANDS[command].split()[:5]) in " ".join(capsys.readouterr().out.split())


def test_a_methods_help_comes_from_its_docstring(capsys):
    with pytest.raises(SystemExit, match="0"):
        cli("fit", "--model.help", "small_cnn")
    assert re.search(r"--model\.depth[\s\S]*number of convolution blocks", capsys.readouterr().out)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--data.root", "absent"], "absent doesn't exist"),
        (["--data.root", "one"], "only one class, 'rust'"),
        (["--data.rot", "x"], "did you mean '(data.)?root'"),
        (["--trainer.max_epoch5", 3], "did you mean 'trainer.max_epochs'"),
        (["--model.backbon3", "x"], "did you mean '(model.)?backbone'"),
        (["--config", "typo.yaml"], "did you mean '(data.)?labels'"),
        (["--config", "absent.yaml"], "absent.yaml"),
        (["--model", "prob"], "did you mean 'probe'"),
        (["--data", "tomatoe"], "did you mean 'tomato'"),
        (["--model.backbone", "resnet18.a1_in2k"], "did you mean 'resnet18.a1_in1k'"),
        (["--model.backbone", "test_byobnet.r160_in1k"], "weights of .* can't be fetched"),
        (["--data.image_size", "big"], "image_size"),
        (["--data.image_size", 4], "from 16 to 2048"),
        (["--data.val_share", 0.9], "sum below 1"),
        (["--data.labels", "absent.csv"], "absent.csv doesn't exist"),
        (["--model", "small_cnn", "--model.dropout", 3], "dropout probability"),
        (["--model", "finetune", "--model.learning_rate", -1], "above 0"),
        (["--model", "cnn_xgboost", "--model.widths", "[8,16]"], "add --model.backbone null"),
        (["--data.batch_size", 1], "at least 2"),
        (["--folds", 1], "at least 2"),
        (["--max_error", 5], "between 0 and 1"),
        (["--seed_everything", -1], "--seed_everything"),
        (["--trainer.accelerator", "abacus"], "devices can't be used"),
        (["--resume", "one"], "no run folder"),
    ],
)
def test_a_mistake_gets_one_sentence_before_any_work(arguments, message, photos, tmp_path, empty_cache, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    scenes(tmp_path / "one", ["rust"], 3)
    (tmp_path / "typo.yaml").write_text("data: {class_path: photos, init_args: {lables: a.csv}}")
    with pytest.raises(PlantlitError, match=message) as refusal:
        cli("fit", "--data.root", photos, *small()[2:], *arguments)
    assert "\n" not in str(refusal.value)
    assert len(str(refusal.value)) < 350
    assert not empty_cache.exists()
    assert not (tmp_path / "runs").exists()
