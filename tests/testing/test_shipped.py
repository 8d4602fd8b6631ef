"""All that is registered passes the checks."""

from plantlit import registry
from plantlit.testing import parametrize_data_checks, parametrize_method_checks
from tests.support import TINY

SMALL = {
    "probe": {"backbone": TINY},
    "finetune": {"backbone": TINY},
    "cnn_xgboost": {"backbone": None},
    "xeffda": {"members": (TINY,), "views": 2},
    "adaptive_fusion": {"backbone": TINY, "widths": (8, 8)},
}


def _test(marks):
    def test(check, tmp_path):
        check(tmp_path)

    return marks(test)


for _plugin in registry.plugins("datamodules"):
    if _plugin.package == "plantlit":
        globals()[f"test_{_plugin.name}"] = _test(parametrize_data_checks(_plugin.load()))
for _plugin in registry.plugins("methods"):
    if _plugin.package == "plantlit":
        _marks = parametrize_method_checks(_plugin.load(), **SMALL.get(_plugin.name, {}))
        globals()[f"test_{_plugin.name}"] = _test(_marks)
