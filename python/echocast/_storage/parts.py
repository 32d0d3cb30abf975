"""A network's weights as named arrays. Every kind of file holds its networks in this form."""

from collections.abc import Mapping

from echocast._base.checks import Array
from echocast._engine.network import Network
from echocast._engine.parts import InputMap, Reservoir
from echocast._storage.archive import put_matrix, take, take_matrix


def describe(network: Network) -> dict[str, Array]:
    input_map, arrays = network.input_map, describe_reservoir(network.reservoir)
    arrays |= {"scaling": input_map.scaling, "extent": input_map.extent}
    return arrays if network.gains is None else arrays | {"gains": network.gains}


def describe_reservoir(reservoir: Reservoir) -> dict[str, Array]:
    return put_matrix("W", reservoir.W) | {"Win": reservoir.Win}


def read_input_map(
    arrays: Mapping[str, Array], lags: tuple[int, ...], observed: tuple[int, ...], parameters: int
) -> InputMap:
    scaling, extent = take(arrays, "scaling", 2, None), take(arrays, "extent", 2, None)
    if not (scaling[1] > 0).all():
        raise ValueError("scaling holds a scale that is not positive")
    if (extent[0] > extent[1]).any():
        raise ValueError("extent has a lowest value above the highest")
    input_map = InputMap(lags, observed, scaling, extent, parameters)
    if input_map.exog_columns < 0:
        raise ValueError("scaling has too few columns")
    return input_map


def read_reservoir(arrays: Mapping[str, Array], units: int, input_map: InputMap) -> Reservoir:
    W = take_matrix(arrays, "W", (units, units))
    return Reservoir(W, take(arrays, "Win", units, input_map.own_inputs + 1))
