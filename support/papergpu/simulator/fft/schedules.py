"""An exchange packs, sends and unpacks every piece. A schedule is an order for those steps."""

from collections import defaultdict
from dataclasses import dataclass
from operator import attrgetter

from .layouts import Index
from .steps import Region, StepList

SCHEDULES = ("phased", "one_by_one", "pipelined")  # each is a method of Exchanges


@dataclass(slots=True)
class Piece:
    """What an old brick shares with a new one. It goes source -> packed -> landed -> target."""

    turn: int  # the round in which it is sent
    old_brick: int
    new_brick: int
    source: Region
    packed: Region
    landed: Region  # the same as `packed` for a piece that stays on its GPU
    target: Region

    @property
    def travels(self) -> bool:
        return self.landed is not self.packed


class Exchanges:
    """Lists the steps of a plan's exchanges, which all reuse one send and one receive buffer.

    `last` means that the exchange ends the plan, so its unpacks also apply scale and store.
    """

    def __init__(self, steps: StepList) -> None:
        self.steps = steps
        # For each GPU, the sends that may still be reading its send buffer.
        self.sending: dict[int, list[int]] = defaultdict(list)

    def phased(self, pieces: list[Piece], last: bool) -> None:
        """Each GPU packs all its pieces, then sends them all, and then unpacks all that came."""
        for piece in pieces:
            self._pack(piece, {})  # no wait: its GPU's last unpack waited for the earlier sends
        pieces, kernels = sorted(pieces, key=attrgetter("turn")), self.steps.last_kernel
        arriving = defaultdict(list)
        for piece in pieces:
            if piece.travels:
                sent = self._send(piece, kernels[piece.packed.device], kernels)
                arriving[piece.target.device].append(sent)
        for piece in pieces:
            device = piece.target.device
            self._unpack(piece, (*arriving.pop(device, ()), *self.sending.pop(device, ())), last)

    def pipelined(self, pieces: list[Piece], last: bool) -> None:
        """A piece is sent as soon as it is packed, and unpacked as soon as it lands."""
        earlier, kernels = self._begin(pieces)
        # A piece that stays is packed last and unpacked first, while the others are on their way.
        pieces = sorted(pieces, key=lambda piece: (not piece.travels, piece.turn))
        sent = [self._dispatch(piece, self._pack(piece, earlier), kernels) for piece in pieces]
        for piece, after in sorted(zip(pieces, sent, strict=True), key=lambda p: p[0].travels):
            self._unpack(piece, after, last)

    def one_by_one(self, pieces: list[Piece], last: bool) -> None:
        """One piece after another. The host waits for a step's `after` before it submits it."""
        earlier, kernels = self._begin(pieces)
        # If the new bricks may replace the old, pack everything before an unpack overwrites it.
        old, new = pieces[0].source.area, pieces[0].target.area
        clobbers = old == new or (old, new) == ("input", "output")
        packs = [self._pack(piece, earlier) if clobbers else None for piece in pieces]
        for piece, pack in zip(pieces, packs, strict=True):
            pack = self._pack(piece, earlier) if pack is None else pack
            self._unpack(piece, self._dispatch(piece, pack, kernels), last)

    def _begin(self, pieces: list[Piece]) -> tuple[dict[int, list[int]], dict[int, int]]:
        """For each GPU, the ids of its sends and of its last kernel from before this exchange."""
        packers = {piece.source.device for piece in pieces}
        earlier = {device: self.sending.pop(device, []) for device in packers}
        return earlier, dict(self.steps.last_kernel)

    def _pack(self, piece: Piece, earlier: dict[int, list[int]]) -> int:
        """A GPU's first pack waits for its earlier sends, as it overwrites what they read."""
        after = tuple(earlier.pop(piece.source.device, ()))
        return self.steps.kernel("pack", piece.source, piece.packed, after, piece.old_brick)

    def _send(self, piece: Piece, pack: int, kernels: dict[int, int]) -> int:
        """Send after the pack, and after the receiver's last kernel, which may read those bytes."""
        receiver = piece.landed.device
        after = (pack, kernels[receiver]) if receiver in kernels else (pack,)
        sent = self.steps.send(piece.packed, piece.landed, after)
        self.sending[piece.packed.device].append(sent)
        return sent

    def _dispatch(self, piece: Piece, pack: int, kernels: dict[int, int]) -> Index:
        return (self._send(piece, pack, kernels),) if piece.travels else ()

    def _unpack(self, piece: Piece, after: Index, last: bool) -> None:
        self.steps.kernel("unpack", piece.landed, piece.target, after, piece.new_brick, last=last)
