"""The few CuPy calls that RealMachine makes, faked with NumPy on the host's own memory.

Everything happens at once, in the order submitted. So this tests addresses, pitches, FFT layouts
and bookkeeping. It cannot test timing, races, or whether CuPy really behaves like this.
"""

import ctypes
import re
from contextlib import contextmanager
from itertools import count
from math import prod
from types import SimpleNamespace

import numpy as np


def raw(address, size):
    return np.ctypeslib.as_array((ctypes.c_uint8 * size).from_address(address))


def rows(address, pitch, width, height):
    flat = raw(address, (height - 1) * pitch + width)
    return np.ndarray((height, width), np.uint8, flat, strides=(pitch, 1))


def make(cards=1):
    """A fake cupy and cupyx. Its `state` has the live `blocks`, `pinned` ranges and a `log`."""
    state = SimpleNamespace(card=0, blocks={}, pinned={}, log=[], allocator=None, stream=None)
    ticks, handles = count(), count(1)

    def malloc(size):
        block = np.full(size + 1, 0xFF, np.uint8)  # NaNs, as a new buffer may hold anything
        state.blocks[block.ctypes.data] = block
        return block.ctypes.data

    def copy(dst, dst_pitch, src, src_pitch, width, height, kind, stream):
        state.log.append("copy")
        rows(dst, dst_pitch, width, height)[:] = rows(src, src_pitch, width, height)

    def pointer(memory, offset):
        return SimpleNamespace(mem=memory, ptr=memory.ptr + offset)

    def unowned(ptr, size, owner, card):
        return SimpleNamespace(ptr=ptr, size=size)

    class Array(np.ndarray):
        def __new__(cls, shape, dtype, memptr):
            return raw(memptr.ptr, memptr.mem.size).view(dtype).reshape(shape).view(cls)

    class Event:
        def __init__(self, disable_timing):
            self.card, self.tick = state.card, None

        def synchronize(self):
            state.log.append("wait")

    class Stream:
        def __init__(self, null, non_blocking):
            self.card, self.ptr = state.card, 0 if null else next(handles)

        def record(self, event):
            assert event.card == self.card == state.card
            event.tick = next(ticks)
            return event

        def wait_event(self, event):
            assert self.card == state.card

        def synchronize(self):
            state.log.append("wait")

        def __enter__(self):
            assert self.card == state.card
            state.stream = self

        def __exit__(self, *error):
            state.stream = None

    class PlanNd:
        def __init__(self, shape, embed, stride, distance, *rest):
            assert rest[:3] == (embed, stride, distance) and embed == shape
            state.log.append("plan")
            self.dtype, batch = rest[3:5]
            self.shape, self.card = (batch, *shape), state.card
            self.steps = distance, *(stride * prod(shape[i + 1 :]) for i in range(len(shape)))
            size = 32 * prod(self.shape) if max(shape) > 4096 else 0
            own = pointer(unowned(-next(handles), size, None, state.card), 0)
            self.work_area = state.allocator(size) if state.allocator else own

        def fft(self, a, out, direction):
            assert a.dtype == self.dtype and self.card == state.card
            state.log.append(("fft", self.work_area.ptr, state.stream.ptr))
            strides, axes = [step * a.itemsize for step in self.steps], range(1, len(self.shape))
            src, dst = (np.ndarray(self.shape, a.dtype, x, strides=strides) for x in (a, out))
            forward = direction == -1
            fft = np.fft.fftn if forward else np.fft.ifftn
            dst[:] = fft(src, axes=axes, norm="backward" if forward else "forward")

    @contextmanager
    def using_allocator(allocator):
        state.allocator = allocator
        yield
        state.allocator = None

    def copyto(*arguments):
        state.log.append("copyto")
        np.copyto(*arguments)

    def raw_kernel(source, name, options):
        """The statements that formulas.py writes are Python too, once `auto` is taken out."""
        state.log.append("compile")
        parameters = re.findall(r"(\w+)(\*?) (\w+)[,)]", re.search(r"count,.*", source)[0])
        body = " ".join(re.findall(r"auto (.*?;)", source))
        body += "out[:]" + re.search(r"results\[k\]( = .*)", source)[1]

        def launch(blocks, threads, arguments):
            count, names = int(arguments[0]), {"i": slice(None)}
            for (dtype, is_array, name), value in zip(parameters, arguments[1:], strict=True):
                size = count * np.dtype(dtype).itemsize
                names[name] = raw(int(value), size).view(dtype) if is_array else value
            exec(body, dict(vars(np)), names)

        return launch

    def attributes(address):
        return SimpleNamespace(type=any(0 <= address - a < n for a, n in state.pinned.items()))

    runtime = SimpleNamespace(
        getDeviceCount=lambda: cards,
        getDeviceProperties=lambda card: {"name": b"Fake"},
        deviceCanAccessPeer=lambda card, peer: True,
        deviceEnablePeerAccess=lambda peer: None,
        setDevice=lambda card: setattr(state, "card", range(cards)[card]),
        deviceSynchronize=lambda: state.log.append("wait"),
        malloc=malloc,
        free=state.blocks.pop,
        pointerGetAttributes=attributes,
        hostRegister=lambda address, size, flags: state.pinned.update({address: size}),
        hostUnregister=state.pinned.pop,
        memcpyHostToDevice=1,
        memcpyDeviceToHost=2,
        memcpyDeviceToDevice=3,
        memcpyDefault=4,
        memcpyAsync=lambda dst, src, size, *rest: copy(dst, size, src, size, size, 1, *rest),
        memcpy2DAsync=copy,
    )
    kinds = {"CUFFT_C2C": np.complex64, "CUFFT_Z2Z": np.complex128}
    cuda = SimpleNamespace(
        runtime=runtime,
        cufft=SimpleNamespace(PlanNd=PlanNd, CUFFT_FORWARD=-1, CUFFT_INVERSE=1, **kinds),
        Event=Event,
        Stream=Stream,
        MemoryPointer=pointer,
        UnownedMemory=unowned,
        using_allocator=using_allocator,
        get_elapsed_time=lambda first, second: second.tick - first.tick,
    )
    names = {"ndarray": Array, "copyto": copyto, "RawKernel": raw_kernel, "empty_pinned": np.empty}
    return SimpleNamespace(cuda=cuda, state=state, get_fft_plan=None, **names)
