"""The layouts that an interface may expect, grouped by how unusual they are."""

from collections.abc import Iterator
from itertools import product

from chainrule.explain.diagnosis.calling.interfaces import Interface
from chainrule.explain.diagnosis.calling.layouts import (
    BiasShape,
    Container,
    ExampleShape,
    Layout,
    Targets,
)
from chainrule.explain.diagnosis.calling.roles import Role
from chainrule.explain.diagnosis.options import Options, Order

MAX_TIER = 2

# The combinations that code uses: the bias shape, whether W is (outputs, inputs), the examples.
_ARRANGEMENTS: list[tuple[BiasShape, bool, ExampleShape]] = [
    ("theta", True, "rows"),
    ("theta", True, "columns"),
    ("theta", False, "rows"),
    ("vector", False, "rows"),
    ("row", False, "rows"),
    ("column", True, "columns"),
    ("vector", True, "rows"),
    ("column", True, "rows"),
    ("row", True, "rows"),
    ("column", False, "columns"),
    ("vector", True, "columns"),
    ("none", False, "rows"),
    ("none", True, "columns"),
    ("column", True, "one column"),
    ("vector", True, "one vector"),
    ("vector", False, "one vector"),
    ("theta", True, "one vector"),
    ("none", True, "one column"),
]
_UNUSUAL_CONTAINERS = (Container.PAIRS, Container.ALTERNATING, Container.TWO_LISTS)


def list_hidden_layer_counts(interface: Interface, options: Options) -> list[int]:
    """Return the depths to try, the most common first."""
    if interface.instances:
        return list(interface.instances)
    names = {name for name, role, _ in interface.arguments if role is Role.LAYER_WEIGHTS}
    if names:
        return [len({name.lower() for name in names}) - 1]
    if options.hidden_layer_count is not None:
        return [options.hidden_layer_count]
    return [1] if Role.HIDDEN_COUNT in interface.backward.roles else [1, 2, 3]


def _list_containers(interface: Interface, options: Options) -> list[Container]:
    roles = {argument.role for argument in interface.arguments}
    if options.notation:
        return [Container.VECTOR if options.notation == "unrolled" else Container.LIST]
    if interface.instances:
        return [Container.ATTRIBUTES]
    if Role.WEIGHTS in roles:
        return [Container.LIST, Container.DICT, Container.ONE_LAYER]
    if Role.PARAMETERS not in roles:
        return [Container.ARGUMENTS]
    containers = [Container.LIST, Container.DICT, *_UNUSUAL_CONTAINERS, Container.ONE_LAYER]
    if roles & {Role.HIDDEN_COUNT, Role.LAYER_SIZES}:
        return [Container.VECTOR, *containers]
    return [*containers, Container.VECTOR]  # its sizes may be global variables


def _list_bias_shapes(interface: Interface, container: Container) -> list[BiasShape]:
    roles = {argument.role for argument in interface.arguments}
    separate_shapes: list[BiasShape] = ["vector", "row", "column"]
    if interface.instances:
        biases = next(iter(interface.instances.values())).biases
        if not biases:
            return ["theta", "none"]
        if biases[0].ndim == 1:
            return ["vector"]
        return ["row", "column"] if len(biases[0]) == 1 else ["column"]
    if container in _UNUSUAL_CONTAINERS or roles & {Role.BIASES, Role.LAYER_BIASES}:
        return separate_shapes
    if container is Container.DICT:
        return [*separate_shapes, "theta", "none"]
    return ["theta"] if container is Container.VECTOR else ["theta", "none"]


def _iter_layouts(interface: Interface, options: Options) -> Iterator[Layout]:
    input_names = [name for name, role, _ in interface.arguments if role is Role.X]
    # Code for a batch also runs on one example, which would hide its mistakes in the sum.
    may_take_one_example = bool(interface.instances) or "X" not in input_names
    may_take_one_example &= Role.EXAMPLE_PAIRS not in interface.backward.roles
    for container in _list_containers(interface, options):
        bias_shapes = _list_bias_shapes(interface, container)
        depths = list_hidden_layer_counts(interface, options)
        if container is Container.ONE_LAYER:
            depths = [] if options.hidden_layer_count else [0]
        for arrangement, targets, depth in product(_ARRANGEMENTS, Targets, depths):
            layout = Layout(container, *arrangement, targets, depth)
            if layout.biases not in bias_shapes:
                continue
            # An unrolled Θ that is transposed is the same vector in the other order.
            has_fixed_orientation = options.notation or container is Container.VECTOR
            if has_fixed_orientation and layout.is_output_major != (layout.biases == "theta"):
                continue
            if options.examples not in (None, layout.example_axis):
                continue
            if layout.example_axis == "single" and not (options.examples or may_take_one_example):
                continue
            orders: list[Order] = ["F"] if layout.has_separate_biases else ["F", "C"]
            for order in [options.order] if options.order else orders:
                yield layout._replace(order=order)
                if layout.biases == "theta":
                    yield layout._replace(order=order, has_ones_column=True)


def list_layout_tiers(interface: Interface, options: Options) -> list[list[Layout]]:
    """Return the layouts to try, in tiers. A tier is tried only if none before it fits.

    Each unusual trait of a layout moves it to the next tier, since under such a layout a mistake
    may have no effect. With one output, for example, a mean over the outputs equals their sum.
    """
    usual_depth = list_hidden_layer_counts(interface, options)[0]
    tiers: list[list[Layout]] = [[] for _ in range(MAX_TIER + 1)]
    for layout in _iter_layouts(interface, options):
        unusual_traits = [
            layout.container in _UNUSUAL_CONTAINERS,
            layout.hidden_layer_count != usual_depth,
            layout.example_axis == "single" and not options.examples,
            layout.is_binary and (layout.biases == "theta" or options.notation is not None),
            layout.biases == "none" and not interface.instances,
            layout.has_ones_column,
        ]
        tier = sum(unusual_traits)
        if tier <= MAX_TIER:
            tiers[tier].append(layout)
        if tier == 0 and not layout.is_binary:
            tiers[MAX_TIER].append(layout._replace(has_ten_outputs=True))
    # Θ on an X with a column of ones is also a W without biases, which is the simpler reading.
    return [sorted(tier, key=lambda layout: layout.has_ones_column) for tier in tiers]
