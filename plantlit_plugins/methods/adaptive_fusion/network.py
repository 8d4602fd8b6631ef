"""Enhancement, fusion and pooling over a CNN's last three stages."""

from itertools import combinations

import torch
from torch import Tensor, nn
from torch.nn import functional

from plantlit import Backbone, Network, PlantlitError


class Enhancement(nn.Module):
    """Boosts the bands of a map, cut by height, that score highest (eq. 1 and 2)."""

    def __init__(self, channels: int, bands: int, omega: float, beta: float) -> None:
        super().__init__()
        self.score = nn.Conv2d(channels, 1, 1)
        self.bands, self.omega, self.beta = bands, omega, beta

    def forward(self, maps: Tensor) -> Tensor:
        height = int(maps.shape[2])
        bands = min(self.bands, height)
        member = functional.one_hot(torch.arange(height, device=maps.device) * bands // height, bands).float()
        rows = self.score(maps).relu().mean((1, 3)).float()
        weights = (rows @ (member / member.sum(0))).softmax(1) @ member.T
        return maps * (1 + self.omega * weights[:, None, :, None]).to(maps.dtype) + self.beta  # type: ignore[no-any-return]


def fuse(first: Tensor, second: Tensor) -> tuple[Tensor, Tensor]:
    """Mixes into each channel those that are least like it (eq. 3 to 5, but for mu). `second` has the smaller grid."""
    grid = int(second.shape[2]), int(second.shape[3])
    uneven = first.device.type == "mps" and first.shape[2] % grid[0]  # An Apple GPU pools only grids that divide.
    pooled = functional.adaptive_avg_pool2d(first.cpu() if uneven else first, grid).to(first.device)
    a, b = (functional.normalize(maps.flatten(2), dim=2) for maps in (pooled, second))
    mixed = (-a @ b.mT).softmax(2) @ torch.cat([first.flatten(2), second.flatten(2)], 2)
    parts = mixed.split([first.shape[2] * first.shape[3], b.shape[2]], 2)
    return parts[0].view_as(first), parts[1].view_as(second)


def top_k_pool(maps: Tensor, k: int) -> Tensor:
    """The mean of each channel's `k` largest values."""
    values = maps.flatten(2)
    return values.topk(min(k, int(values.shape[2])), dim=2, sorted=False).values.mean(2)


class AdaptiveFusionNetwork(Network):
    visible = 224 / 256

    def __init__(
        self,
        classes: int,
        size: int,
        backbone: str,
        enhancement: bool,
        fusion: bool,
        bands: tuple[int, int, int],
        omega: float,
        beta: float,
        mu: float,
        k: int,
        widths: tuple[int, int],
    ) -> None:
        super().__init__()
        self.crop, self.mu, self.k = round(size * self.visible), mu, k
        self.plain = not (enhancement or fusion)
        self.backbone = Backbone(backbone, self.crop, "pooled")
        if self.plain:
            self.classifiers = nn.ModuleList([nn.Linear(self.backbone.width, classes)])
            return
        if len(self.backbone.stage_widths) < 3:
            raise PlantlitError(f"The backbone {backbone!r} has fewer than three stages; choose another.")
        inner, width = widths
        self.branches = nn.ModuleList(
            nn.Sequential(
                Enhancement(channels, count, omega, beta) if enhancement else nn.Identity(),
                *_convolution(channels, inner, 1),
                *_convolution(inner, width, 3),
            )
            for channels, count in zip(self.backbone.stage_widths[-3:], bands, strict=True)
        )
        self.shares = nn.Parameter(torch.zeros(3)) if fusion else None
        self.classifiers = nn.ModuleList(_classifier(width * stages, inner, classes) for stages in (1, 1, 1, 3))

    def embed(self, pixels: Tensor) -> Tensor:
        pixels = self._cropped(pixels)
        if self.plain:
            return self.backbone(pixels)  # type: ignore[no-any-return]
        maps = [
            branch(stage) for branch, stage in zip(self.branches, self.backbone.stage_maps(pixels)[-3:], strict=True)
        ]
        return torch.cat([top_k_pool(stage, self.k) for stage in self.fused(maps)], 1)

    def fused(self, maps: list[Tensor]) -> list[Tensor]:
        """Each stage with its two fused maps added, times mu and its learned weight (eq. 6 to 9)."""
        if self.shares is None:
            return maps
        maps = [stage.contiguous() for stage in maps]  # As the products are laid out.
        weights, result = self.mu * self.shares.softmax(0), list(maps)
        for pair in combinations(range(3), 2):
            for stage, extra in zip(pair, fuse(maps[pair[0]], maps[pair[1]]), strict=True):
                result[stage] = result[stage] + weights[stage] * extra
        return result

    def all_logits(self, embeddings: Tensor) -> Tensor:
        """[classifiers, batch, classes]: one for each stage, and last the one on all three."""
        parts = [embeddings] if self.plain else [*embeddings.chunk(3, 1), embeddings]
        return torch.stack([classifier(part) for classifier, part in zip(self.classifiers, parts, strict=True)])

    def classify(self, embeddings: Tensor) -> Tensor:
        return self.all_logits(embeddings).mean(0)

    def _cropped(self, pixels: Tensor) -> Tensor:
        """At random in training, and centrally otherwise."""
        slack, crop = int(pixels.shape[2]) - self.crop, self.crop
        if not self.training:
            return pixels[:, :, slack // 2 : slack // 2 + crop, slack // 2 : slack // 2 + crop]
        corners = torch.randint(slack + 1, (len(pixels), 2)).tolist()
        rows = [
            photo[y : y + crop, x : x + crop] for photo, (y, x) in zip(pixels.permute(0, 2, 3, 1), corners, strict=True)
        ]
        return torch.stack(rows).permute(0, 3, 1, 2)


def _convolution(before: int, after: int, kernel: int) -> list[nn.Module]:
    return [
        nn.Conv2d(before, after, kernel, padding=kernel // 2, bias=False),
        nn.BatchNorm2d(after),
        nn.ReLU(inplace=True),
    ]


def _classifier(width: int, hidden: int, classes: int) -> nn.Module:
    return nn.Sequential(
        nn.BatchNorm1d(width), nn.Linear(width, hidden), nn.BatchNorm1d(hidden), nn.ELU(), nn.Linear(hidden, classes)
    )
