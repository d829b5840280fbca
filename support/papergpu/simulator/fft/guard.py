"""Arrays that check a callback's offsets, where NumPy would give a wrong number in silence.

NumPy counts a negative index from the end, and keeps only one of several writes to an element.
So while a callback runs, every array that it can reach is replaced by a view that refuses both.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from ..errors import GpuError
from ..gpu.captures import same, walk


class Guarded(np.ndarray[Any, Any]):
    """A view that checks indices which are arrays. A Python int, as in data[-1], works as usual."""

    label = "an array"
    is_buffer = False
    buffer_dtype: Any = None  # if it is the plan's buffer, or a view of that

    def __array_finalize__(self, parent: Any) -> None:
        if isinstance(parent, Guarded):
            self.label, self.buffer_dtype = parent.label, parent.buffer_dtype

    def _offsets(self, key: Any, writing: bool = False) -> list[Any]:
        """The parts of an index that are offsets, once they are checked."""
        kinds: tuple[type, ...] = (np.ndarray, np.integer)
        if self.is_buffer:
            kinds += (int, list)
        elif writing:
            kinds += (list,)
        parts = key if isinstance(key, tuple) else [key]
        found = [np.asarray(part) for part in parts if isinstance(part, kinds)]
        found = [offsets for offsets in found if offsets.dtype.kind in "iu" and offsets.size]
        for offsets in found:
            low, high = offsets.min(), offsets.max()
            if low < 0 or (self.ndim == 1 and high >= self.size):
                raise GpuError(
                    "hipErrorIllegalAddress",
                    f"The callback used offset {low if low < 0 else high} of {self.label}, "
                    f"which has offsets 0 to {self.size - 1}. Offsets count elements from the "
                    "start of this brick's own buffer, padding included.",
                    "outside data" if self.label.split(".")[0] == "data" else "outside an array",
                )
        return found

    def __getitem__(self, key: Any) -> Any:
        if self._offsets(key) and self.ndim == 1:  # one value for each offset, to compute with
            return np.asarray(self)[key]
        return super().__getitem__(key)

    def __setitem__(self, key: Any, value: Any) -> None:
        ours, plans = self.dtype, self.buffer_dtype
        if plans is not None and ours.kind in "fc" and np.finfo(ours) != np.finfo(plans):
            raise TypeError(
                f"The callback writes {ours} through a view of a buffer that the plan "
                f"reads as {plans}. Write buffer[offset], or plan in the other precision."
            )
        if np.iscomplexobj(value) and ours.kind != "c":
            raise TypeError(f"{self.label} holds real numbers, and the value is complex.")
        self._check_write(key, value)
        np.asarray(self)[key] = value

    def _check_write(self, key: Any, value: Any) -> None:
        if (offsets := self._offsets(key, writing=True)) and np.ndim(value):
            sizes = [part.max() + 1 for part in offsets]
            flat = np.ravel_multi_index(offsets, sizes) if len(offsets) > 1 else offsets[0]
            if np.bincount(flat.ravel().astype(np.intp, copy=False)).max() > 1:
                raise ValueError(
                    f"The callback writes several values to one element of {self.label}. On a GPU "
                    "those threads would race, and only one would count. To add them all up, as "
                    "atomicAdd does, write np.add.at(data, index, values)."
                )

    def __repr__(self) -> str:  # NumPy's printing uses negative indices, which this refuses
        return repr(np.asarray(self))

    def __str__(self) -> str:
        return str(np.asarray(self))

    @property
    def flat(self) -> Any:  # NumPy's own iterator would check nothing
        return self.ravel() if self.flags.c_contiguous else super().flat

    def take(self, indices: Any, *args: Any, **options: Any) -> Any:
        if options.get("mode") not in ("wrap", "clip"):
            self._offsets(indices)
        return np.asarray(self).take(indices, *args, **options)

    def put(self, indices: Any, values: Any, mode: Any = "raise") -> None:
        self._check_write(indices, values)
        np.asarray(self).put(indices, values, mode)

    def __array_ufunc__(self, ufunc: Any, method: Any, *inputs: Any, **options: Any) -> Any:
        """NumPy calls this for arithmetic. The result is guarded too."""
        if method == "at" and inputs[0] is self:
            self._offsets(inputs[1])
        elif any(getattr(array, "is_buffer", False) for array in inputs):
            raise TypeError("A callback sees one element at a time: use buffer[offset].")
        unguarded = {name: _plain(value) for name, value in options.items()}
        result = getattr(ufunc, method)(*_plain(inputs), **unguarded)
        return options["out"][0] if len(options.get("out", ())) == 1 else guard(result, self.label)

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        """NumPy calls this for its other functions, such as np.concatenate."""
        if not (self.is_buffer or function in (np.take, np.put)):
            args = _plain(args)  # NumPy's own code may use negative indices
        return guard(super().__array_function__(function, types, args, options), self.label)


def guard(value: Any, label: str) -> Any:
    """A guarded view of a plain array, or a tuple of such. Anything else comes back as it is."""
    if type(value) in (np.ndarray, np.memmap):
        value = value.view(Guarded)
        value.label = label
    elif type(value) is tuple or (isinstance(value, tuple) and hasattr(value, "_make")):
        items = [guard(item, label) for item in value]
        return value if same(items, [*value]) else getattr(value, "_make", tuple)(items)
    return value


def _plain(value: Any) -> Any:
    if type(value) is tuple and any(isinstance(item, Guarded) for item in value):
        return tuple(map(_plain, value))
    return np.asarray(value) if isinstance(value, Guarded) else value


@contextmanager
def guarded(function: Any, data: Any) -> Iterator[Any]:
    """Guard the arrays that a callback can reach until it returns, and give its guarded data."""
    holder = [data]
    places = [place for _, _, found in walk(data=holder, callback=function) for place in found]
    originals = {}  # by the id of each guarded value: the original, and that value to keep it alive
    try:
        for place in places:
            old = place.get()
            if not same(old, new := [guard(value, place.name) for value in old]):
                originals.update({id(b): (a, b) for a, b in zip(old, new, strict=True)})
                place.put(new)
        yield holder[0]
    finally:
        for place in places:  # the callback may have stored arrays of its own making, too
            now = place.get()
            plain = [originals[id(v)][0] if id(v) in originals else _plain(v) for v in now]
            if not same(now, plain):
                place.put(plain)
