"""A style for each solver that depends on its name alone, unless two would look the same."""

import colorsys
import zlib
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cache
from itertools import cycle, product
from typing import TypeVar

from benchmark_ngm.analysis.labels import split_name
from benchmark_ngm.analysis.runs import Series

Key = TypeVar("Key")
# From the colour-blind-safe palettes of Okabe and Ito, Paul Tol and ColorBrewer. The solvers that
# train networks are drawn together, so their colours lie furthest apart.
_COLOURS = {
    "ARNGM-NumPy": "#D55E00",
    "ARNGM-NumPy exponential": "#AA3399",
    "ARNGM-NumPy linear": "#CC79A7",
    "ARNGM-NumPy local": "#882255",
    "ARNGM-Torch-CUDA": "#663333",
    "STORM": "#0072B2",
    "STORM linear": "#56B4E9",
    "GGN-SCORE": "#009E73",
    "SGD": "#999933",
    "L-BFGS": "#332288",
    "sklearn": "#888888",
    "LIBLINEAR": "#E69F00",
    "Cyanure": "#AA4499",
    "SVRG": "#225555",
    "SAGA": "#BB5566",
    "Adam": "#6699CC",
    "AdamW": "#0077BB",
    "Momentum": "#777777",
    "Muon": "#33BBEE",
    "SOAP": "#AA3377",
    "KFAC": "#DDAA33",
    "glum": "#BBCC33",
    "skglm": "#661100",
    "Newton": "#117733",
    "SDCA": "#EE99AA",
    "ScheduleFree": "#228833",
    "Prodigy": "#762A83",
}
#: The paper's own method on its main schedule, which every comparison sets beside its variants.
_PUBLISHED_COLOUR = "#000000"
#: For a solver whose own colour looks like another's. No two of these look alike.
_SPARE_COLOURS = (
    *("#0072B2", "#228833", "#762A83", "#000000", "#CC79A7"),
    *("#332288", "#999933", "#D55E00"),
)
# Kept for contributed solvers, so that none looks like the baseline it is run beside.
_OTHER_COLOURS = ("#EE3377", "#44AA99", "#8C510A", "#997700")
_PLAIN_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#000000", "#56B4E9")
TARGET_COLOUR = "#555555"
_LIKE_HUES = 30 / 360  # Of the colour wheel.
_GREENS = (75 / 360, 180 / 360)  # The eye tells few hues apart in this part of it.
_LIKE_GREYS = 100  # Of 255 levels: black and a middle grey are two colours.
_MARKERS = "os^DvPX<>p*h"
PLOTLY_SYMBOLS = dict(zip(_MARKERS, (0, 1, 5, 2, 6, 3, 4, 7, 8, 13, 17, 14), strict=True))
_DASHES = ("-", "--", ":", "-.")
_VARIANTS = {
    **dict.fromkeys(("sampled", "newton-cg", "dual", "qning-miso"), 1),
    **dict.fromkeys(("empirical", "newton-cholesky", "catalyst-miso"), 2),
    **dict.fromkeys(("saga", "qning-ista"), 3),
    **dict.fromkeys(("lbfgs", "primal", "miso"), 0),
    "newton-cd": 4,
    "newton-cd-gram": 5,
}


@dataclass(frozen=True)
class Style:
    colour: str
    marker: str
    dashes: str


def style_of(solver: str) -> Style:
    """Colour tells the method and its schedule; dashes and markers tell its other settings."""
    family, parameters = split_name(solver)
    key = f"{family} {parameters.get('schedule')}"
    key = key if key in _COLOURS else family
    if key in _COLOURS:
        colour, marker = _COLOURS[key], list(_COLOURS).index(key)
        if key != family or family == "STORM":
            parameters.pop("schedule", None)
    else:
        marker = zlib.crc32(family.encode())
        colour = _OTHER_COLOURS[marker // len(_MARKERS) % len(_OTHER_COLOURS)]
    if key == "ARNGM-NumPy exponential" and parameters.get("damping") == "residual":
        colour = _PUBLISHED_COLOUR
    dashes = 0 if key in _COLOURS else 3
    for name, value in parameters.items():
        variant = _VARIANTS.get(value, 1 + zlib.crc32(f"{name}={value}".encode()) % 11)
        if name == "damping":
            dashes += 1
        else:
            marker += variant
            dashes += 0 if name == "fisher" else variant
    return Style(colour, _MARKERS[marker % len(_MARKERS)], _DASHES[dashes % len(_DASHES)])


def styles_of(series: Iterable[Series], first: Iterable[Series] = ()) -> dict[Series, Style]:
    """The `first` have the first claim to colours and markers, since they are drawn together."""

    def wishes(some: Iterable[Series]) -> dict[Series, Style]:
        # ARNGM tuned, whose name has the fewest parameters, goes before its variants.
        ordered = sorted(set(some), key=lambda one: (len(split_name(one.solver)[1]), one))
        return {one: style_of(one.solver) for one in ordered}

    leading = _recoloured(wishes(first))
    return _apart(_recoloured(leading | wishes(set(series) - leading.keys())))


def _recoloured(wishes: dict[Key, Style]) -> dict[Key, Style]:
    """While the spare colours last, no two curves have colours that look alike."""
    colours: dict[Key, str] = {}

    def is_free(colour: str) -> bool:
        return not any(_look_alike(colour, other) for other in colours.values())

    for key, wish in wishes.items():
        if is_free(wish.colour):
            colours[key] = wish.colour
    for key in [key for key in wishes if key not in colours]:
        colours[key] = next(filter(is_free, _SPARE_COLOURS), wishes[key].colour)
    return {key: replace(wish, colour=colours[key]) for key, wish in wishes.items()}


def plain_styles(count: int) -> list[Style]:
    """For curves that are not solvers."""
    looks = zip(range(count), cycle(_PLAIN_COLOURS), cycle(_MARKERS))
    wishes = {k: Style(colour, marker, "-") for k, colour, marker in looks}
    return list(_apart(wishes).values())


def _apart(wishes: dict[Key, Style]) -> dict[Key, Style]:
    """While they last, each curve has its own marker, and like colours differ in dashes."""
    given: dict[Key, Style] = {}
    for key, wish in wishes.items():
        given[key] = _nearest_free(wish, set(given.values()))
    return given


@cache
def _look_alike(one: str, other: str) -> bool:
    """On a thin line, two shades of one hue are one colour, and so are two greys."""
    (hue, chroma, light), (other_hue, other_chroma, other_light) = (
        colorsys.rgb_to_hsv(*bytes.fromhex(colour[1:])) for colour in (one, other)
    )
    if not (chroma and other_chroma):
        return chroma == other_chroma and abs(light - other_light) < _LIKE_GREYS
    if all(_GREENS[0] < one < _GREENS[1] for one in (hue, other_hue)):
        return True
    return abs((hue - other_hue + 0.5) % 1 - 0.5) < _LIKE_HUES


def _nearest_free(wish: Style, taken: set[Style]) -> Style:
    def distance(style: Style) -> tuple[int, ...]:
        same = [other for other in taken if other.colour == style.colour]
        alike = [other for other in taken if _look_alike(other.colour, style.colour)]
        return (
            sum(other.marker == style.marker for other in same),
            sum(other.dashes == style.dashes for other in same),
            sum(other.marker == style.marker for other in alike),
            sum(other.dashes == style.dashes for other in alike),
            len(taken) < len(_MARKERS) and any(other.marker == style.marker for other in taken),
            (style.marker != wish.marker) + (style.dashes != wish.dashes),
        )

    for colour in (wish.colour, *_OTHER_COLOURS, *_COLOURS.values()):
        styles = (Style(colour, *rest) for rest in product(_MARKERS, _DASHES))
        if free := [style for style in styles if style not in taken]:
            return min(free, key=distance)
    return wish
