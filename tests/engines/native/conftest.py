import pytest
from factories import allocate_guarded
from native_fixtures import each_target, eager_threads  # noqa: F401

from chainrule.engines.native.program import NativeProgram
from chainrule.utils import allocation


@pytest.fixture
def use_guard_pages(monkeypatch):
    """Return a function that puts all later kernel buffers and outputs next to guard pages.

    It takes ``at_end``, the side of the guard page, and returns a function that copies an array to
    such memory.
    """
    run = NativeProgram.run

    def enable(at_end):
        def allocate(count, dtype):
            return allocate_guarded(count, dtype, at_end)

        def copy_to_guarded(array):
            guarded_array = allocate(array.size, array.dtype).reshape(array.shape)
            guarded_array[...] = array
            return guarded_array

        def run_with_guarded_outputs(program, job, n_threads):
            outputs = job.outputs
            job.outputs = [copy_to_guarded(output) for output in outputs]
            totals = run(program, job, n_threads)
            for output, guarded_output in zip(outputs, job.outputs, strict=True):
                output[...] = guarded_output
            return totals

        monkeypatch.setattr(allocation, "allocate_aligned", allocate)
        monkeypatch.setattr(NativeProgram, "run", run_with_guarded_outputs)
        return copy_to_guarded

    return enable
