"""The build options that suit the one kernel file to a kind of device."""

from typing import NamedTuple


class Tiling(NamedTuple):
    lanes: int  # floats in a vector
    rows: int  # of a product's register tile
    vectors: int  # in each of those rows
    group: int  # work-items in a group

    @property
    def options(self) -> list[str]:
        return [f"-D{name.upper()}={value}" for name, value in self._asdict().items()]

    @property
    def width(self) -> int:
        """The columns of a register tile."""
        return self.vectors * self.lanes

    @property
    def block(self) -> tuple[int, int]:
        """The rows and columns of a product that one work-group computes at a time."""
        side_by_side = 1 if self.group == 1 else 16
        return self.group // side_by_side * self.rows, side_by_side * self.width

    @property
    def stretch(self) -> int:
        """Floats that one item of a copy moves: neighbours on a GPU should touch neighbouring floats."""
        return 1 if self.lanes == 1 else 1024


# By the floats in a CPU's register. A tile fills the registers: 32 of them with AVX-512, else 16.
# A vector of two registers gives the narrower CPUs two chains of arithmetic to overlap.
TILINGS = {
    "cpu16": Tiling(16, 8, 2, 1),
    "cpu8": Tiling(16, 6, 1, 1),
    "cpu4": Tiling(8, 6, 1, 1),
    "gpu": Tiling(1, 4, 2, 64),
}
