"""The lifetime of CUDA graphs, with fake graphs in place of PyTorch's."""

import weakref
from unittest.mock import Mock

import pytest


class FakeGraph:
    def replay(self):
        pass


@pytest.fixture
def graphs():
    """Weak references to all graphs, in the order of their capture."""
    return []


@pytest.fixture
def stream(torch, graphs, monkeypatch):
    from chainrule.engines.pytorch import streams

    def create_graph():
        graph = FakeGraph()
        graphs.append(weakref.ref(graph))
        return graph

    monkeypatch.setattr(torch.cuda, "CUDAGraph", create_graph)
    monkeypatch.setattr(streams, "_capture_graph", lambda graph, work: work())
    return streams._SharedStream(Mock())


def list_liveness(graphs):
    return [reference() is not None for reference in graphs]


def test_no_graph_outlives_another_of_its_stream(stream, graphs):
    for key in "kept", "released", "kept":
        stream.replay(key, Mock())
    stream.mark_graphs_unused()
    stream.replay("kept", Mock())
    assert list_liveness(graphs) == [True, True]

    stream.replay("new", Mock())
    assert list_liveness(graphs) == [False, False, True]
    stream.replay("kept", Mock())
    assert list_liveness(graphs) == [False, False, True, True]


def test_interrupted_capture_discards_all_graphs(stream, graphs):
    stream.replay("first", Mock())
    with pytest.raises(KeyboardInterrupt) as exception_info:
        stream.replay("second", Mock(side_effect=KeyboardInterrupt))
    stream.replay("first", Mock())
    assert exception_info.tb is not None  # an interactive session also keeps the traceback
    assert list_liveness(graphs) == [False, False, True]
