"""The saved form of what patches add to a network."""

from collections.abc import Mapping
from dataclasses import asdict, replace

from echocast._base import checks, records
from echocast._base.checks import Array
from echocast._engine.fields.layout import Layout
from echocast._engine.network import Network
from echocast._engine.parts import Hyperparameters, InputMap
from echocast._storage import archive, parts
from echocast._storage.archive import Described, Header, require


def describe(network: Network) -> Described:
    layout = network.input_map.layout
    arrays: dict[str, Array] = {}
    for at, (reservoir, _) in enumerate(network.others, 1):
        arrays |= archive.prefixed(f"patch{at}", parts.describe_reservoir(reservoir))
    others = [asdict(hyper) for _, hyper in network.others]
    return {"layout": layout and asdict(layout), "other_patches": others}, arrays


def with_layout(header: Header, input_map: InputMap) -> InputMap:
    """Files before format 6 have none."""
    if header.get("layout") is None:
        return input_map
    return laid_out(input_map, records.read(Layout, header["layout"]))


def laid_out(input_map: InputMap, layout: Layout) -> InputMap:
    sites, columns = layout.patches * layout.patch_sites, input_map.columns
    fits = all(axis.sites % axis.patch == 0 for axis in layout.axes) and sites == columns
    require(fits and len(layout.axes) in (1, 2), f"its patches do not cover {columns} columns")
    require(input_map.reads_all, "its patches do not read every column")
    checks.fits_in_memory("Its windows", 32 * layout.patches * layout.window_sites, "")
    scaling = input_map.output_scaling
    is_pooled = (scaling == scaling[:, :1]).all()
    require(is_pooled or not layout.shared, "its patches share weights, but not a scaling")
    return replace(input_map, layout=layout)


def with_others(header: Header, arrays: Mapping[str, Array], network: Network) -> Network:
    others = []
    for at, saved in enumerate(header.get("other_patches", []), 1):
        own = archive.with_prefix(f"patch{at}", arrays)
        reservoir = parts.read_reservoir(own, network.reservoir.units, network.input_map)
        others.append((reservoir, records.read(Hyperparameters, saved)))
    require(not others or network.input_map.layout, "it has patches, but no layout")
    return replace(network, others=tuple(others))
