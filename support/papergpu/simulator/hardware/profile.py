"""A profile holds every constant of the cost model, each with its unit and origin."""

import difflib
import json
import math
import os
import tomllib
from collections.abc import Collection, Iterator, Mapping
from dataclasses import asdict, dataclass, replace
from functools import cache, cached_property
from numbers import Real
from pathlib import Path
from types import MappingProxyType
from typing import Any

from ..arguments import one_of
from ..files import AnyPath, read_text, write_whole
from ..units import format_bytes, format_rate, format_time
from .topology import read_topology, text_of
from .wiring import Wiring

FORMAT = 2
FOLDER = Path(__file__).parent / "profiles"
SHIPPED = sorted(file.stem for file in FOLDER.glob("*.toml"))
ORIGINS = ("measured", "published", "derived", "illustrative")
CHOICES = {
    "vendor": ("amd", "nvidia"),
    "topology": ("mesh", "switch", "table"),
    "router": ("before_fix", "after_fix", "always_rect"),
}
# A file that leaves a constant out inherits it from its vendor's shipped profile.
PARENTS = {"amd": "mi300x", "nvidia": "h100"}
# Version 0.2.0 saved a default for such a constant, with this source. It is inherited here too.
PLACEHOLDER = "the default, as the file leaves it out"
# In no real machine is the first constant more than this share of the second.
CEILINGS = (
    ("h2d_pageable_bandwidth", "h2d_bandwidth", 1.0),
    ("d2h_pageable_bandwidth", "d2h_bandwidth", 1.0),
    ("d2d_bandwidth", "memory_bandwidth", 0.5),  # a copy reads and writes each byte
)


@dataclass(frozen=True)
class Constant:
    """A value in `unit`, with its `origin` (one of ORIGINS) and a line on its `source`.

    >>> load_profile("h100").constants["launch_seconds"]
    4 µs (measured: an empty kernel on an H100, each of 1000 queued)
    """

    value: float
    unit: str
    origin: str
    source: str

    @property
    def text(self) -> str:
        """The value as people read it, such as '4 µs'."""
        formats = {"B": format_bytes, "B/s": format_rate, "s": format_time}
        return formats[self.unit](self.value) if self.unit in formats else f"{self.value:g}"

    def __repr__(self) -> str:
        return f"{self.text} ({self.origin}: {self.source})"


@dataclass(frozen=True)
class Profile:
    """The constants of one kind of machine, from pg.load_profile.

    profile[key] is a value, in bytes, seconds or bytes a second, and profile.constants[key] also
    has its unit and source. `vendor` is "amd" or "nvidia", `topology` is how a node's GPUs are
    linked, and `router` names the function that chooses how 2-D copies are made.

    >>> profile = load_profile("mi300x")
    >>> profile["link_bandwidth"] / 1e9, "link_bandwidth" in profile
    (46.5, True)
    """

    name: str
    vendor: str
    topology: str
    router: str
    constants: Mapping[str, Constant]
    table: str = ""  # if the topology is "table", the text that says how a node is wired

    @cached_property
    def wiring(self) -> Wiring:
        return Wiring(self)

    def __getitem__(self, key: str) -> float:
        try:
            return self.constants[key].value
        except KeyError:
            raise ValueError(_unknown(key, self.constants)) from None

    def __iter__(self) -> Iterator[str]:
        return iter(self.constants)

    def __repr__(self) -> str:
        return f"Profile({self.name!r}, {self.topology} of {self['gpus_per_node']:g})"

    def with_values(
        self,
        origin: str = "illustrative",
        source: str = "set by the user",
        name: str | None = None,
        **values: float,
    ) -> "Profile":
        """A copy with other `values`, given by key in bytes, seconds or bytes a second.

        origin: how the values were got: "measured", "published", "derived" or "illustrative".
        source: a line that says where they came from.
        name: the copy's name, if it is to have a new one.

        A bandwidth that would become impossible changes too: pageable memory is never faster than
        pinned, and a copy within a GPU is never faster than its memory allows.

        >>> slow = load_profile("h100").with_values(h2d_bandwidth=1e9)
        >>> slow.constants["h2d_pageable_bandwidth"].text
        '1 GB/s'
        """
        changed, name = {}, self.name if name is None else _name(name)
        for key, value in values.items():
            self[key]  # refuses an unknown key
            unit = self.constants[key].unit
            table = {"value": value, "unit": unit, "origin": origin, "source": source}
            changed[key] = _constant(key, table, unit)
        changed |= self._kept_possible(changed)
        return replace(self, name=name, constants=MappingProxyType({**self.constants, **changed}))

    def with_wiring(self, wiring: AnyPath) -> "Profile":
        """A copy wired as `wiring` says: the output of `nvidia-smi topo -m` or the like, or a path.

        >>> load_profile("a100").with_wiring("GPU0 GPU1 \\n GPU0 X NV4 \\n GPU1 NV4 X")
        Profile('a100', table of 2)
        """
        table, origin = text_of(wiring)
        try:
            gpus = read_topology(table).gpus
            wired = self.with_values("derived", "the wiring's table", gpus_per_node=gpus)
            wired = replace(wired, topology="table", table=table)
            _ = wired.wiring  # building the graph refuses a table that does not fit this profile
        except ValueError as error:
            raise ValueError(f"{origin}: {error}") from None
        return wired

    def _kept_possible(self, changed: Mapping[str, Constant]) -> dict[str, Constant]:
        """For each pair in CEILINGS that `changed` breaks, a new value for the other constant."""
        new, followers = {**self.constants, **changed}, {}
        for low, high, share in CEILINGS:
            if new[low].value <= share * new[high].value or not {low, high} & changed.keys():
                continue
            if {low, high} <= changed.keys():
                raise ValueError(f"In no real machine is {low} more than {share:g} times {high}.")
            key, given, factor = (high, low, 1 / share) if low in changed else (low, high, share)
            source = f"{factor:g} times {given}, as no real machine could keep its old value"
            followers[key] = Constant(factor * new[given].value, "B/s", "derived", source)
        return followers

    def save(self, path: AnyPath, overwrite: bool = False) -> None:
        """Write a TOML file at `path`, for pg.Machine(path). Replacing a file needs `overwrite`.

        >>> load_profile("mi300x").with_values(name="mine", gpus_per_node=4).save("mine.toml")
        >>> pg.Machine("mine.toml", devices=8)
        Machine('mine', 8 GPUs in 2 nodes, mesh)
        """

        def line(key: str, value: object) -> str:
            # JSON's strings and numbers are TOML's too, except that TOML escapes DEL.
            return f"{key} = " + json.dumps(value, ensure_ascii=False).replace("\x7f", r"\u007f")

        lines = [line("format", FORMAT)]
        lines += [line(key, getattr(self, key)) for key in ("name", *CHOICES)]
        lines += [line("wiring", self.table)] if self.table else []
        for key, constant in self.constants.items():
            value = constant.value
            short = f"{value:.0f}" if constant.unit in ("B", "count") else f"{value:g}"
            lines += ["", f"[{key}]", f"value = {short if float(short) == value else repr(value)}"]
            lines += [line(*item) for item in asdict(constant).items() if item[0] != "value"]
        text = "\n".join(lines) + "\n"
        _profile(tomllib.loads(text))  # refuses now what load_profile would refuse later
        write_whole(path, text.encode("utf-8"), overwrite, read_back=True)


def load_profile(name: AnyPath | Profile) -> Profile:
    """The profile of this `name`: "mi300x", "mi250x", "h100", "a100", or a TOML file's path.

    >>> load_profile("h100")
    Profile('h100', switch of 8)
    """
    if isinstance(name, Profile):
        return name
    if not isinstance(name, str | os.PathLike):
        raise TypeError(f'A profile is a name such as "h100", or a path, not {name!r}.')
    if name in SHIPPED:
        return _shipped(name)
    if not Path(name).is_file():
        raise ValueError(f"No profile {str(name)!r}. Give one of {SHIPPED} or a TOML file's path.")
    try:
        return _profile(tomllib.loads(read_text(name)))
    except ValueError as error:
        raise ValueError(f"{Path(name).name}: {error}") from None


@cache  # a profile cannot change, and lessons make hundreds of machines
def _shipped(name: str) -> Profile:
    return _profile(_shipped_table(name))


@cache
def _shipped_table(name: str) -> dict[str, Any]:
    return tomllib.loads((FOLDER / f"{name}.toml").read_text(encoding="utf-8"))


def _profile(table: dict[str, Any]) -> Profile:
    version = table.get("format", FORMAT)  # a missing key is reported below
    if type(version) is not int or version < 1:
        raise ValueError(f"'format' must be a whole number from 1, not {version!r}.")
    if version > FORMAT:
        raise ValueError(f"'format' is {version}, newer than this papergpu's {FORMAT}. Upgrade it.")
    for key, choices in CHOICES.items():
        if key not in table:
            raise ValueError(f"The key {key!r} is missing.")
        one_of(repr(key), table[key], choices)
    parent = PARENTS[table["vendor"]]
    # The shipped profiles also say which constants there are, and the unit of each.
    known = {key: value for key, value in _shipped_table(parent).items() if isinstance(value, dict)}
    source = f"inherited from the {parent} profile, as the file leaves it out"
    for key, inherited in known.items():
        given = table.get(key)
        if given is None or (isinstance(given, dict) and given.get("source") == PLACEHOLDER):
            table[key] = inherited | {"origin": "illustrative", "source": source}
    wired = table["topology"] == "table"
    if not isinstance(text := table.get("wiring", ""), str) or wired != bool(text):
        raise ValueError(
            """'wiring' is a table's text in quotes, and goes with topology "table"."""
        )
    keys = ["format", "name", *CHOICES, *known]
    _check_keys(table, [*keys, "wiring"] if wired else keys)
    constants = {key: _constant(key, table[key], known[key]["unit"]) for key in known}
    vendor, topology, router = (table[key] for key in CHOICES)
    name = _name(table["name"])
    profile = Profile(name, vendor, topology, router, MappingProxyType(constants), text)
    try:
        _ = profile.wiring  # building the graph refuses a bad table now
    except ValueError as error:
        raise ValueError(f"In 'wiring': {error}") from None
    return profile


def _name(name: object) -> str:
    if not isinstance(name, str):
        raise ValueError(f"'name' must be text in quotes, not {name!r}.")
    return name


def _constant(key: str, table: object, unit: str) -> Constant:
    if not isinstance(table, dict):
        raise ValueError(f"{key!r} must be a table [{key}] with value, unit, origin and source.")
    _check_keys(table, ["value", "unit", "origin", "source"], f"{key}.")
    value = table["value"]
    if isinstance(value, bool) or not isinstance(value, Real) or not math.isfinite(value):
        raise ValueError(f"'{key}.value' must be a finite number, not {value!r}.")
    value = float(value)
    is_cost = unit in ("s", "passes")
    if value < 0 or (value == 0 and not is_cost):
        least = "0 or more" if is_cost else "positive"
        raise ValueError(f"'{key}.value' must be {least}, not {value}.")
    if unit in ("B", "count") and value != int(value):
        raise ValueError(f"'{key}.value' must be a whole number, not {value}.")
    if key == "fft_pass_length" and value < 2:
        raise ValueError(f"'{key}.value' must be 2 or more, not {value}.")
    if table["unit"] != unit:
        raise ValueError(f"'{key}.unit' must be {unit!r}, not {table['unit']!r}.")
    one_of(f"'{key}.origin'", table["origin"], ORIGINS)
    if not isinstance(table["source"], str) or not table["source"].strip():
        raise ValueError(f"'{key}.source' must say, in quotes, where the value came from.")
    return Constant(value, unit, table["origin"], table["source"])


def _check_keys(table: dict[str, Any], wanted: list[str], prefix: str = "") -> None:
    for key in table:
        if key not in wanted:
            raise ValueError(_unknown(key, wanted, prefix))
    for key in wanted:
        if key not in table:
            raise ValueError(f"The key '{prefix}{key}' is missing.")


def _unknown(key: str, known: Collection[str], prefix: str = "") -> str:
    close = difflib.get_close_matches(str(key), known, n=1)
    return f"Unknown key '{prefix}{key}'." + (f" Did you mean {close[0]!r}?" if close else "")
