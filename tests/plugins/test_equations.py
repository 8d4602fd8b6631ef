"""The papers' equations, against small cases worked out by hand or with plain loops."""

import math

import numpy as np
import pytest
import torch
from scipy.special import softmax
from torch.nn import functional

from plantlit import DataModule
from plantlit.inference.saved import load_model
from plantlit.settings.job import Settings
from plantlit_plugins.methods.adaptive_fusion.module import AdaptiveFusion
from plantlit_plugins.methods.adaptive_fusion.network import Enhancement, fuse, top_k_pool
from plantlit_plugins.methods.small_cnn.module import SmallCnn
from plantlit_plugins.methods.small_cnn.network import SmallCnnNetwork
from plantlit_plugins.methods.xeffda.module import XEffDa
from plantlit_plugins.methods.xeffda.network import Top, penalty, vote_weights
from tests.support import REPOSITORY, TINY, cli, metrics, small


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def test_cnn_xgboost_embeds_through_a_sigmoid_and_predicts_with_the_sum(run_of):
    model = load_model(run_of("cnn_xgboost"))
    embeddings = model.network.embed(torch.randint(256, (3, 3, 64, 64), dtype=torch.uint8))
    assert 0 <= embeddings.min() < embeddings.max() <= 1
    scores = embeddings @ model.network.output.weight.T + model.network.output.bias + model.trees_of("sum")(embeddings)
    torch.testing.assert_close(model.judge(embeddings)[0], (scores / model.card.decision.temperature).softmax(1))


def test_xeffdas_penalty():
    weight, inputs = torch.tensor([[1.0, -2.0]]), torch.tensor([[1.0, 0.0], [0.0, 1.0]], requires_grad=True)
    assert float(penalty(weight, inputs, 0.1, 0.25, 0)) == pytest.approx(0.1 * 0.25 * 3 + 0.5 * 0.1 * 0.75 * 5)
    # The rows come back as (1, -2) and (-2, 4): squared distances of 4 and 13.
    assert float(penalty(weight, inputs, 0, 0, 2)) == pytest.approx(2 * (4 + 13) / 2)
    assert not penalty(weight, inputs, 0, 0, 2).requires_grad


def test_xeffdas_penalty_covers_the_three_hidden_layers():
    top, inputs = Top(4, [3, 3, 2], 2).eval(), torch.randn(5, 4)
    logits, total = top.penalised(inputs, 1, 1, 0)
    torch.testing.assert_close((logits, total), (top(inputs), sum(top[i].weight.abs().sum() for i in (0, 4, 8))))


def test_xeffdas_weights():
    accuracies = torch.tensor([0.90, 0.92])
    assert float(vote_weights(accuracies, 1)[0]) == pytest.approx(1 / (1 + math.exp(0.02)))
    assert float(vote_weights(accuracies, 100)[0]) == pytest.approx(1 / (1 + math.exp(2)), rel=1e-4)


def test_xeffda_saves_the_whole_ensemble_and_trains_each_member_as_if_alone(photos, run_of, tmp_path):
    both = ["--model.members", f"[resnet18.a1_in1k,{TINY}]", "--model.vote_scale", 1]
    cli("fit", "--data.root", photos, *small("xeffda"), *both, "--out", "run")
    network, members = load_model("run").network, metrics(tmp_path / "run")["members"].values()
    weights = softmax([member["val"]["accuracy"] for member in members])
    assert [member["weight"] for member in members] == pytest.approx(weights)
    embeddings = torch.rand(2, sum(network.widths))
    own, width = (embeddings - network.centre) / network.spread, network.widths[0]
    first, second = network.tops[0](own[:, :width]), network.tops[1](own[:, width:])
    expected = float(weights[0]) * first.softmax(1) + float(weights[1]) * second.softmax(1)
    torch.testing.assert_close(network.classify(embeddings).exp(), expected)
    torch.testing.assert_close(network.tops[1].state_dict(), load_model(run_of("xeffda")).network.tops[0].state_dict())


@pytest.mark.parametrize("pooling", ["stages", "blocks", "both"])
def test_xeffda_standardises_the_statistics_of_all_stages(pooling, photos):
    data = DataModule(photos, likeness_backbone=None, image_size=64)
    method = XEffDa((TINY,), pooling=pooling)
    data.serve(method.input)
    (part,) = method.build(data).network.parts(data.embedded("train")[0].float())
    assert part.mean(0).abs().max() < 1e-3
    assert float(part.std(0, correction=0).median()) == pytest.approx(1)


def test_xeffda_claims_augmentation_only_where_it_has_augmented_views(photos, run_of, tmp_path):
    cli("fit", "--data.root", photos, *small("xeffda"), "--model.views", 1, "--xgboost", "false", "--out", "run")
    claimed = [metrics(run)["recipe"]["augmentation"] for run in (tmp_path / "run", run_of("xeffda"))]
    assert claimed == [[], ["Affine", "HorizontalFlip"]]


def test_the_small_cnn_is_the_papers():
    network = SmallCnnNetwork(3).eval()
    assert sum(weight.numel() for weight in network.parameters()) == 1_044_163
    pixels = torch.randint(256, (2, 3, 150, 150), dtype=torch.uint8)
    *convolutions, dense, last = (layer for layer in network.modules() if hasattr(layer, "weight"))
    maps = pixels / 255
    for convolution in convolutions:
        maps = functional.max_pool2d(convolution(maps).relu(), 2)
    torch.testing.assert_close(network(pixels), last(dense(maps.flatten(1)).relu()))
    assert SmallCnnNetwork(3, depth=6)(pixels).shape == (2, 3)


def published(name, photos):
    parser = Settings.of("fit")
    config = REPOSITORY / "configs" / "as_published" / f"{name}.yaml"
    job = parser.job(parser.parsed([f"--config={config}", "--data=photos", f"--data.root={photos}"]), {})
    job.data.serve(job.method.input)
    return job.method, job.data.input, job.trainer["max_epochs"]


@pytest.mark.parametrize(("stage", "rate"), [("seedling", 1e-5), ("boll", 5e-5)])
def test_the_small_cnns_published_recipe(stage, rate, photos):
    method, fed, epochs = published(f"cotton_{stage}_small_cnn", photos)
    method.network = method.build_network(3, fed.geometry.size)
    (group,) = method.configure_optimizers().param_groups
    assert sum(weight.numel() for weight in group["params"]) == 1_044_163
    assert (epochs * fed.steps_per_epoch, fed.batch_size, method.dropout) == (20_850, 50, 0.5)
    assert (group["lr"], group["alpha"], group["eps"]) == (rate, 0.9, 1e-7)


def test_fusion_trains_its_first_stages_only_as_published_or_from_random_weights(photos):
    def learning(method):
        body = method.build_network(3, 64).backbone.body
        return [any(weight.requires_grad for weight in getattr(body, f"layer{n}").parameters()) for n in (1, 2, 3, 4)]

    method, fed, epochs = published("tomato_adaptive_fusion", photos)
    assert (fed.geometry.size, epochs) == (256, 50)
    assert learning(method) == learning(AdaptiveFusion(TINY, pretrained=False)) == [True] * 4
    assert learning(AdaptiveFusion(TINY)) == [False, False, True, True]


@pytest.mark.parametrize(("method", "epochs"), [(SmallCnn, [200, 150, 40]), (AdaptiveFusion, [50, 50, 5])])
def test_a_small_set_gets_more_epochs_up_to_a_limit(method, epochs):
    assert [method().epochs_for(steps) for steps in (2, 20, 800)] == epochs


def test_enhancement_with_bands_that_do_not_divide_the_height():
    enhancement = Enhancement(1, 2, omega=0.5, beta=0.1)
    enhancement.score.weight.data.fill_(1)
    enhancement.score.bias.data.zero_()
    # The bands are (2, -4) and (3), and score 1 and 3.
    low, high = softmax([1, 3])
    expected = [value + 0.5 * share * value + 0.1 for value, share in ((2, low), (-4, low), (3, high))]
    assert enhancement(torch.tensor([2.0, -4, 3]).view(1, 1, 3, 1)).flatten().tolist() == pytest.approx(expected)


def test_fusion():
    first, second = torch.rand(1, 3, 4, 4), torch.rand(1, 3, 2, 2)
    a, b = first[0].numpy().reshape(3, 2, 2, 2, 2).mean((2, 4)), second[0].numpy()
    mixing = softmax([[-(x * y).sum() / np.linalg.norm(x) / np.linalg.norm(y) for y in b] for x in a], 1)
    for found, maps in zip(fuse(first, second), (first, second), strict=True):
        np.testing.assert_allclose(found[0], np.einsum("cd,dhw->chw", mixing, maps[0]), rtol=1e-5)


def test_top_k_pooling():
    maps = torch.tensor([1.0, 9, 3, 5]).view(1, 1, 2, 2)
    assert (top_k_pool(maps, 2).item(), top_k_pool(maps, 9).item()) == (7, 4.5)


@pytest.fixture
def fusion(photos):
    method = AdaptiveFusion(TINY, widths=(8, 8), alpha=2.0, mu=1.5)
    data = DataModule(photos, likeness_backbone=None, image_size=64)
    data.serve(method.input)
    return method.build(data).eval()


def test_each_stage_adds_its_two_fused_maps_times_its_weight(fusion):
    a, b, c = maps = [torch.rand(2, 8, side, side) for side in (8, 4, 2)]
    fusion.network.shares.data = torch.tensor([1.0, 2, 5]).log()
    (ab, ba), (ac, ca), (bc, cb) = fuse(a, b), fuse(a, c), fuse(b, c)
    expected = [a + 1.5 / 8 * (ab + ac), b + 1.5 * 2 / 8 * (ba + bc), c + 1.5 * 5 / 8 * (ca + cb)]
    torch.testing.assert_close(fusion.network.fused(maps), expected)
    assert not torch.equal(fusion.network.fused([m.bfloat16() for m in maps])[0], a.bfloat16())


def test_fusions_loss_sums_four_classifiers_and_its_prediction_averages_them(fusion):
    pixels, labels = torch.randint(256, (3, 3, 64, 64), dtype=torch.uint8), torch.arange(3)
    e = fusion.network.embed(pixels)
    logits = [
        top(part) for top, part in zip(fusion.network.classifiers, (e[:, :8], e[:, 8:16], e[:, 16:], e), strict=True)
    ]
    losses = [functional.cross_entropy(own, labels) for own in logits]
    torch.testing.assert_close(fusion.loss(pixels, labels)[0], sum(losses[:3]) + 2 * losses[3])
    torch.testing.assert_close(fusion(pixels), sum(logits) / 4)
