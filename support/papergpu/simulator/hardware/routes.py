"""The three ways to copy a rectangle, and the routers that choose among them.

"rect" is one command to the copy engine, "row_by_row" is one flat copy for each row, and
"shader" is a kernel that copies. A router is a function from a Copy to one of those names.
"""

from collections.abc import Callable
from dataclasses import dataclass

from ..arguments import one_number, true_or_false, whole_number
from ..errors import GpuError
from .profile import Profile

ROUTES = ("rect", "row_by_row", "shader")
DIRECTIONS = ("h2d", "d2h", "d2d", "peer")


@dataclass(frozen=True)
class Copy:
    """The shape of a copy, which is what a router chooses from.

    width, height, depth: the bytes in a row, the rows in a slice, and the slices (1 unless 3-D).
    src_pitch, dst_pitch: the bytes from row to row.
    src_slice_pitch, dst_slice_pitch: the bytes from slice to slice, in a 3-D copy.
    src_offset, dst_offset: how many bytes into its buffer each side starts.
    direction: "h2d" (host to GPU), "d2h", "d2d" (within a GPU) or "peer" (between GPUs).
    pinned: whether the host's memory is page-locked.

    >>> pg.before_fix(pg.Copy(width=3, height=1000, src_pitch=3, dst_pitch=256))
    'row_by_row'
    """

    width: int
    height: int
    src_pitch: int
    dst_pitch: int
    direction: str = "h2d"
    pinned: bool = True
    src_offset: int = 0
    dst_offset: int = 0
    depth: int = 1
    src_slice_pitch: int = 0
    dst_slice_pitch: int = 0

    def __post_init__(self) -> None:
        if not isinstance(self.direction, str) or self.direction not in DIRECTIONS:
            raise GpuError(
                "hipErrorInvalidMemcpyDirection",
                f"direction is {self.direction!r}. Use one of {DIRECTIONS}.",
            )
        true_or_false("pinned", self.pinned)
        for name, size in vars(self).items():
            if type(size) is not int and name not in ("direction", "pinned"):
                one_number(name, size, "256")

    @property
    def rows(self) -> int:
        return self.height * self.depth

    @property
    def nbytes(self) -> int:
        return self.width * self.rows

    def pitches(self, side: str) -> tuple[int, int]:
        """The pitch and the slice pitch of the side "src" or "dst"."""
        return getattr(self, f"{side}_pitch"), getattr(self, f"{side}_slice_pitch")


Router = Callable[[Copy], str]


def before_fix(copy: Copy) -> str:
    """The route that HIP takes for `copy`, a pg.Copy, as of ROCm 7.2.

    To or from the host, a pitch that is not a multiple of 4 bytes makes it go row by row. The
    width plays no part.

    >>> pg.before_fix(pg.Copy(width=3, height=1000, src_pitch=4, dst_pitch=256))
    'rect'
    """
    if not hasattr(copy, "direction"):
        raise TypeError(f"copy must be a pg.Copy(width, height, ...), not {copy!r}.")
    if copy.direction in ("d2d", "peer"):
        return "shader"
    if copy.src_pitch % 4 or copy.dst_pitch % 4:
        return "row_by_row"
    if copy.src_offset % 4 or copy.dst_offset % 4:
        return "shader"  # the copy engine refuses, and HIP falls back
    return "rect"


def after_fix(copy: Copy) -> str:
    """The route for `copy` after ROCm/rocm-systems PR 6910, which goes row by row up to 256 rows.

    >>> pg.after_fix(pg.Copy(width=3, height=1000, src_pitch=3, dst_pitch=256))
    'shader'
    """
    route = before_fix(copy)
    return "shader" if route == "row_by_row" and copy.rows > 256 else route


def always_rect(copy: Copy) -> str:
    """The router for CUDA, whose rules are not public. On an H100, odd pitches were no slower."""
    return "rect"


ROUTERS = {router.__name__: router for router in (before_fix, after_fix, always_rect)}


def as_router(router: Router) -> Router:
    if not callable(router):
        raise TypeError(f"A router is a function, such as pg.before_fix, not {router!r}.")
    return router


def checked_copy(pinned: object, direction: str = "h2d", /, **sizes: object) -> Copy:
    numbers = {name: whole_number(name, size) for name, size in sizes.items()}
    return Copy(direction=direction, pinned=true_or_false("pinned", pinned), **numbers)


def check_pitches(copy: Copy) -> None:
    """Refuse the pitches that hipMemcpy2D refuses, or for a 3-D copy that hipMemcpy3D does."""
    is_3d = copy.depth != 1 or copy.src_slice_pitch or copy.dst_slice_pitch
    for side in ("src", "dst"):
        pitch, slice_pitch = copy.pitches(side)
        if copy.width > pitch:
            raise GpuError(
                "hipErrorInvalidValue" if is_3d else "hipErrorInvalidPitchValue",
                f"{side}_pitch is {pitch}, less than the width of {copy.width}, so rows would "
                "overlap. A pitch is the bytes from the start of one row to the start of the next.",
            )
        if is_3d and pitch >= 2**31 - 1:
            raise GpuError("hipErrorInvalidValue", f"{side}_pitch is 2**31 - 1 bytes or more.")
        # HIP's call takes the number of rows in a slice, so a slice pitch is always whole rows.
        if is_3d and copy.nbytes:
            rows, rest = divmod(slice_pitch, pitch)
            if rest or rows < copy.height:
                raise GpuError(
                    "hipErrorInvalidValue",
                    f"{side}_slice_pitch is {slice_pitch}, but a slice must be a whole number of "
                    f"{pitch}-byte rows, and at least the {copy.height} that are copied. A slice "
                    "pitch is the bytes from the start of one slice to the start of the next.",
                )


def choose_route(profile: Profile, copy: Copy, router: Router) -> str:
    """Ask the router, and refuse a route that the hardware cannot take."""
    route = router(copy)
    if not isinstance(route, str) or route not in ROUTES:
        raise ValueError(f"A router must return one of {ROUTES}, but it returned {route!r}.")
    alignment = int(profile["engine_alignment"])
    for name in ("src_pitch", "dst_pitch", "src_offset", "dst_offset"):
        if route == "rect" and getattr(copy, name) % alignment:
            raise GpuError(
                "hipErrorInvalidValue",
                f"The copy engine refuses 'rect': {name} is {getattr(copy, name)}, not a multiple "
                f"of {alignment}. Route this copy to 'shader' or 'row_by_row'.",
            )
    return route
