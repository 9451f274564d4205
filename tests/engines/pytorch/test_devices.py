"""Validation of ``device``, and the choice of the engine on a GPU."""

import pickle

import numpy as np
import pytest

import chainrule
from chainrule.backprop.engine import ExecutionPlan

X = np.zeros((3, 4), np.float32)


def test_missing_gpu_is_named_and_cpu_still_works(torch):
    network = pickle.loads(pickle.dumps(chainrule.Network([4, 2], device=torch.device("cuda:63"))))
    with pytest.raises(ValueError, match="device='cuda:63' is not available"):
        network.predict(X)
    network.device = "cpu"
    assert network.predict(X).shape == (3, 2)


def test_missing_pytorch_is_named(monkeypatch):
    monkeypatch.setattr("chainrule.engines.dispatch.find_spec", lambda name: None)
    with pytest.raises(ImportError, match="pip install torch"):
        chainrule.Network([4, 2], device="cuda").predict(X)


@pytest.mark.parametrize("device", ["gpu", "cuda:-1", None, 0])
def test_unknown_device_is_refused(device):
    with pytest.raises(ValueError, match="device must be"):
        chainrule.Network([4, 2], device=device)
    with pytest.raises(ValueError, match="device must be"):
        chainrule.MLPClassifier(device=device).fit(X, [0, 1, 0])


@pytest.fixture
def select_engine(torch, monkeypatch):
    """Return a function that gives the class name of the engine for a GPU of some capability."""
    pytest.importorskip("cuda.bindings")
    from chainrule.engines.pytorch import devices

    monkeypatch.setattr(torch.version, "cuda", "13.0")
    monkeypatch.setattr(devices, "resolve_device", torch.device)
    monkeypatch.setattr(devices, "TensorProgram", lambda *arguments: arguments[-1].__name__)

    def select(engine, capability):
        monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: capability)
        return devices.create_program(engine, "cuda:0", ExecutionPlan(1), np.dtype(np.float32))

    return select


def test_auto_is_fused_on_a_supported_gpu(select_engine):
    assert select_engine("auto", (9, 0)) == "create_fused_step"
    assert select_engine("torch", (9, 0)) == "EagerStep"


@pytest.mark.parametrize("capability", [(3, 5), (99, 0)], ids=["too_old", "too_new"])
def test_only_auto_falls_back_on_an_unsupported_gpu(select_engine, capability):
    assert select_engine("auto", capability) == "EagerStep"
    with pytest.raises(ValueError, match="NVRTC does not support compute capability"):
        select_engine("native", capability)
