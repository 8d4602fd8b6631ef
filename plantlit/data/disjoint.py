"""Disjoint sets of indices that know their members."""

from collections.abc import Iterable


class Sets:
    def __init__(self, size: int, pairs: Iterable[tuple[int, int]] = ()) -> None:
        self.members = [[index] for index in range(size)]
        for first, second in pairs:
            self.join(first, second)

    def join(self, first: int, second: int) -> None:
        small, large = sorted((self.members[first], self.members[second]), key=len)
        if small is not large:
            large += small
            for index in small:
                self.members[index] = large

    def name(self, index: int) -> int:
        return self.members[index][0]
