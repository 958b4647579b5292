"""The build options that suit the one kernel file to a kind of device."""

from typing import NamedTuple


class Tiling(NamedTuple):
    lanes: int  # floats in a vector
    rows: int  # rows of a product's register tile, which is two vectors wide
    group: int  # work-items in a group

    @property
    def options(self) -> list[str]:
        return [f"-DLANES={self.lanes}", f"-DROWS={self.rows}", f"-DGROUP={self.group}"]

    @property
    def block(self) -> tuple[int, int]:
        """The rows and columns of a product that one work-group computes."""
        side_by_side = 1 if self.group == 1 else 16
        return self.group // side_by_side * self.rows, side_by_side * 2 * self.lanes

    @property
    def run(self) -> int:
        """Floats that one item of a copy moves: neighbours on a GPU should touch neighbouring floats."""
        return 1 if self.lanes == 1 else 1024


# A CPU tile fills the vector registers: 32 of them with AVX-512 and NEON, 16 with AVX2.
TILINGS = {"cpu16": Tiling(16, 8, 1), "cpu8": Tiling(8, 6, 1), "cpu4": Tiling(4, 6, 1), "gpu": Tiling(1, 4, 64)}
