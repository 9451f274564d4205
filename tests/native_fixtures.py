"""Fixtures that select the native engine's instruction set and thread count."""

import dataclasses

import numpy as np
import pytest

from chainrule.engines.native import program, recorder
from chainrule.engines.native.entry_point import EntryPoint
from chainrule.engines.native.matmul import zero_skipping
from chainrule.jit import target

_plan_variant = zero_skipping.plan_variant


def list_test_targets():
    targets = dict(target.detect_targets())
    if "avx2" in targets and "avx512" not in targets:
        # AVX-512's lanes and tiles, which LLVM splits into instructions that this processor has.
        wide_target = dataclasses.replace(
            targets["avx2"], vector_bytes=64, register_count=32, supports_int16=False
        )
        targets["avx512-shaped"] = wide_target
    return targets


@pytest.fixture(params=list(list_test_targets()))
def each_target(request, monkeypatch):
    """Run the test for every instruction set that this processor can execute."""
    selected_target = list_test_targets()[request.param]
    monkeypatch.setattr(target, "get_target", lambda: selected_target)
    return selected_target


@pytest.fixture
def eager_threads(monkeypatch):
    """Use every requested thread, however small the job. Return the thread counts that ran."""
    monkeypatch.setattr(recorder, "MIN_WORK_PER_THREAD", 1e-3)
    monkeypatch.setattr(program, "MIN_PARALLEL_WORK", 0)
    thread_counts = set()
    run = EntryPoint.run

    def run_and_record(entry_point):
        run(entry_point)
        thread_counts.add(entry_point.acquired_thread_count)

    monkeypatch.setattr(EntryPoint, "run", run_and_record)
    return thread_counts


def force_variants(patch, should_use):
    """Make each matmul skip zeros if ``should_use(variant)``, whatever its size and density."""

    def plan_free_variant(*arguments, **options):
        variant = _plan_variant(*arguments, **options)
        if variant and should_use(variant):
            return dataclasses.replace(variant, fixed_cost=0, density_cost=0)
        return None

    patch.setattr(zero_skipping, "MIN_WORK", 0)
    patch.setattr(zero_skipping, "MAX_USEFUL_COST", np.inf)
    patch.setattr(zero_skipping, "plan_variant", plan_free_variant)
