import numpy as np
from huggingface_hub import ModelCard
from safetensors.numpy import load_file

import plantlit
from tests.support import TINY, metrics, scenes


def test_the_card_is_in_the_hubs_form_and_gives_the_test_scores(run_of):
    card, scores = ModelCard.load(run_of("finetune") / "model" / "README.md"), metrics(run_of("finetune"))["test"]
    assert (card.data.license, card.data.base_model) == ("apache-2.0", [f"timm/{TINY}"])
    assert [(found.dataset_split, found.metric_value) for found in card.data.eval_results] == [
        ("test", round(scores[key], 4)) for key in ("accuracy", "macro_f1")
    ]
    for phrase in ("| rust | 3 |", "on 9 test photos", "Another field", "Licence: apache-2.0"):
        assert phrase in card.text


def test_a_shared_model_holds_no_picture_and_no_path_and_its_names_stay_text(tmp_path):
    root = scenes(tmp_path / "private", ["<b>a|b", "[c](d)"], 6)
    run = plantlit.fit(root, backbone=TINY, likeness_backbone=None, test_share=0).folder
    card = (run / "model" / "README.md").read_text(encoding="utf-8")
    assert all(phrase in card for phrase in (r"| \<b\>a\|b |", r"| \[c\](d) |", "these scores are too high"))
    assert not any(b"private" in file.read_bytes() for file in (run / "model").iterdir())
    # A digest, a hash and a label take 73 bytes a photo; its thumbnail would take over 3,000.
    assert sum(map(np.size, load_file(run / "model" / "seen.safetensors").values())) < 12 * 100
