"""What is settled on validation once the weights are fixed: the head, the temperature, and the two thresholds."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from plantlit.evaluation.metrics import sign_test
from plantlit.inference.model import Decision, Head, Model

_OWN_PHOTOS_KEPT = 0.98
_BEYOND_NOISE = 0.05
_STRAY = 3.0
"""In deviations of the logarithm, as the median gives them."""
_LEAST_DEVIATION = 0.1


def choose_head(right: dict[Head, Tensor]) -> Head:
    """The network, unless a head with trees is right on more validation photos than chance explains."""
    chances = {
        head: sign_test(int((hits & ~right["network"]).sum()), int((~hits & right["network"]).sum()))
        for head, hits in right.items()
        if hits.sum() > right["network"].sum()
    }
    better = sorted((chance, head) for head, chance in chances.items() if chance < _BEYOND_NOISE)
    return better[0][1] if better else "network"


def least_confidence(confidence: Tensor, right: Tensor, max_error: float, group: float = 1) -> tuple[float, float]:
    """The lowest confidence above which the error rate is within `max_error`, and the rate that validation supports.

    A rate is supported if it would hold with one more `group` of photos, all wrong. Where `max_error` isn't, the
    threshold goes by the rate as seen.
    """
    confidence, order = confidence.sort(descending=True)
    errors, kept = (~right[order]).cumsum(0).double(), torch.arange(1, len(order) + 1).double()
    ends_a_tie = functional.pad(confidence[:-1] > confidence[1:], (0, 1), value=True)
    for extra in (group, 0):
        fitting = (((errors + extra) <= max_error * (kept + extra)) & ends_a_tie).nonzero()
        if len(fitting):
            last = int(fitting.max())
            # Where every photo passes, nothing is known of lower confidences but that under a half is a guess.
            below = float(confidence[last + 1]) if last + 1 < len(order) else min(0.5, float(confidence[last]))
            threshold = max(0.5, (float(confidence[last]) + below) / 2)
            passing = confidence >= threshold
            return threshold, (int((~right[order][passing]).sum()) + group) / (int(passing.sum()) + group)
    return min(1.0, float(confidence[0]) + 1e-6), 1.0


def most_distance(distances: Tensor) -> float:
    """The distance that 98% of photos like the validation ones stay within. Strays among those don't count."""
    logs = distances.clamp(min=1e-6).log()
    middle = logs.quantile(0.5)
    deviation = max(1.4826 * float((logs - middle).abs().quantile(0.5)), _LEAST_DEVIATION)
    distances = distances[logs <= middle + _STRAY * deviation]
    place = math.ceil(_OWN_PHOTOS_KEPT * (len(distances) + 1))
    if place <= len(distances):
        return float(distances.kthvalue(place).values)
    return max(float(distances.max()), float(distances.mean() + 2.5 * distances.std(correction=0)))


@torch.no_grad()
def decide(
    model: Model, embeddings: Tensor, labels: Tensor, groups: int, max_error: float, head: Head | None
) -> Decision:
    """From the validation photos, which are in so many groups. `head` forces the choice, where the model has it."""
    blocks = embeddings.split(1024)
    logits = {name: torch.cat([model.logits(block.float(), name) for block in blocks]) for name in model.heads}
    task = model.card.task
    right = {name: task.right(scores, labels) for name, scores in logits.items()}
    head = head if head in logits and head else choose_head(right)
    temperature = task.temperature(logits[head], labels)
    confidences = task.confidence(task.link(logits[head] / temperature))
    confidence, supported = least_confidence(confidences, right[head], max_error, len(labels) / groups)
    distance = most_distance(torch.cat([model.familiarity(block.float()) for block in blocks]))
    return Decision(head, temperature, confidence, distance, max_error, max(max_error, supported))
