"""Time the six standard workloads on a CUDA GPU, in true float32, in microseconds a step.

Each library's data is on the GPU beforehand and is reshuffled every epoch. Compilation is excluded.
Each peer runs in several variants. Rounds are interleaved, and the fastest round counts.
"""

import argparse
import json
import math
import multiprocessing
import os
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import peers
from workloads import LEARNING_RATE, STANDARD_WORKLOADS


def prepare_chainrule(workload, callbacks=(), device="cuda", **settings):
    """Return a function that calls ``fit``, with its validation, transfers and graph capture."""
    import torch

    import chainrule

    X, Y = (torch.from_numpy(array).to(device) for array in workload.generate_data())
    network = chainrule.Network(workload.sizes, device=device, **settings)

    def train(epochs):
        history = network.fit(
            X,
            Y,
            epochs=epochs,
            learning_rate=LEARNING_RATE,
            batch_size=workload.batch_size,
            callbacks=callbacks,
            progress=False,
        )
        return history.cost[-1]

    return train, None


def _compile_whole_step(model, loss, compiler_options):
    """Return the forward pass, the backward pass and Adam as one compiled function."""
    import torch

    weights = {name: tensor.detach() for name, tensor in model.named_parameters()}
    means = [torch.zeros_like(tensor) for tensor in weights.values()]
    squares = [torch.zeros_like(tensor) for tensor in weights.values()]
    step_count = torch.zeros((), device="cuda")

    def compute_cost(weights, x, y):
        return loss(torch.func.functional_call(model, weights, x), y)

    def take_step(x, y):
        gradients, cost = torch.func.grad_and_value(compute_cost)(weights, x, y)
        step_count.add_(1)
        rate = LEARNING_RATE * (1 - 0.999**step_count).sqrt() / (1 - 0.9**step_count)
        for w, g, m, v in zip(weights.values(), gradients.values(), means, squares, strict=True):
            m.lerp_(g, 0.1)
            v.lerp_(g * g, 0.001)
            w.sub_(rate * m / (v.sqrt() + 1e-8))
        return cost

    return torch.compile(take_step, fullgraph=True, dynamic=False, options=compiler_options)


def _make_autograd_step(model, loss, compiled):
    """Return a step with autograd and PyTorch's fused Adam."""
    import torch

    optimizer = torch.optim.Adam(model.parameters(), LEARNING_RATE, fused=True, capturable=True)

    def compute_cost(x, y):
        return loss(model(x), y)

    if compiled:
        compute_cost = torch.compile(compute_cost, dynamic=False)

    def take_step(x, y):
        optimizer.zero_grad()
        cost = compute_cost(x, y)
        cost.backward()
        optimizer.step()
        return cost.detach()

    return take_step


def prepare_pytorch_graph(workload, compiled=False, whole_step_options=None):
    """Return a function that replays each epoch, including its gather, as one CUDA graph."""
    import torch

    model, loss, _ = peers.build_torch_model(workload, "cuda")
    X, Y = (torch.from_numpy(array).cuda() for array in workload.generate_data())
    if whole_step_options:
        take_step = _compile_whole_step(model, loss, whole_step_options)
    else:
        take_step = _make_autograd_step(model, loss, compiled)
    row_order = torch.randperm(workload.row_count, device="cuda")

    def run_epoch():
        x_batches = X.index_select(0, row_order).split(workload.batch_size)
        y_batches = Y.index_select(0, row_order).split(workload.batch_size)
        for x, y in zip(x_batches, y_batches, strict=True):
            cost = take_step(x, y)
        return cost

    graph = torch.cuda.CUDAGraph()
    stream = torch.cuda.Stream()
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        run_epoch()
    with torch.cuda.graph(graph, stream=stream):
        last_cost = run_epoch()

    def train(epochs):
        for _ in range(epochs):
            torch.randperm(workload.row_count, out=row_order)
            graph.replay()
        return last_cost.item()

    train.run_epoch = run_epoch  # the graph does not keep the tensors that it uses alive
    return train, None


COMBO_KERNELS = {"combo_kernels": True}
XLA_LOOP_IN_GRAPH = "--xla_gpu_enable_command_buffer=+WHILE --xla_gpu_graph_min_graph_size=1"

# The implementations that share a process, and the XLA_FLAGS of that process.
PROCESS_GROUPS = [
    (
        {
            "chainrule": prepare_chainrule,
            "chainrule: with a callback": partial(prepare_chainrule, callbacks=[lambda _: False]),
            "chainrule: eager engine": partial(prepare_chainrule, engine="torch"),
            "PyTorch eager": partial(peers.prepare_pytorch, device="cuda"),
            "PyTorch eager: graph": prepare_pytorch_graph,
            "PyTorch compiled: graph": partial(prepare_pytorch_graph, compiled=True),
            "PyTorch compiled: whole step, graph": partial(
                prepare_pytorch_graph, whole_step_options=COMBO_KERNELS
            ),
        },
        "",
    ),
    (
        {
            "PyTorch compiled: whole step, autotuned, graph": partial(
                prepare_pytorch_graph, whole_step_options=COMBO_KERNELS | {"max_autotune": True}
            )
        },
        "",
    ),
    ({"JAX: scan": peers.prepare_jax, "JAX: unrolled": partial(peers.prepare_jax, unroll=25)}, ""),
    ({"JAX: loop in graph": peers.prepare_jax}, XLA_LOOP_IN_GRAPH),
]

_train_functions = {}  # of a worker process, by implementation name


def _prepare_in_worker(group_index, name, workload):
    implementations, xla_flags = PROCESS_GROUPS[group_index]
    os.environ["XLA_FLAGS"] = xla_flags
    train, _ = implementations[name](workload)
    train(2)
    _train_functions[name] = train


def _time_in_worker(name, epochs):
    """Return the seconds of one epoch."""
    start_time = time.perf_counter()
    cost = _train_functions[name](epochs)
    assert math.isfinite(cost)
    return (time.perf_counter() - start_time) / epochs


def _start_workers(stack, workloads, prefixes):
    """Prepare all implementations in parallel. Return (workload, name, executor) for each."""
    os.environ["JAX_DEFAULT_MATMUL_PRECISION"] = "highest"  # the default is TF32
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "3"
    futures = {}
    for workload in workloads:
        for group_index, (implementations, _) in enumerate(PROCESS_GROUPS):
            executor = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
            stack.enter_context(executor)
            for name in implementations:
                if name.startswith(prefixes):
                    future = executor.submit(_prepare_in_worker, group_index, name, workload)
                    futures[workload, name, executor] = future
    for (workload, name, _), future in futures.items():
        if future.exception():
            print(f"{name} failed on {workload.name}: {future.exception()!r:.500}")
    return [worker for worker, future in futures.items() if not future.exception()]


def measure_microseconds(workloads, prefixes, round_count, round_seconds):
    """Return the microseconds of a step, by workload name and implementation name."""
    results = {workload.name: {} for workload in workloads}
    with ExitStack() as stack:
        workers = _start_workers(stack, workloads, prefixes)
        epoch_counts = []
        for _, name, executor in workers:
            estimate = executor.submit(_time_in_worker, name, 2).result()
            epochs = math.ceil(round_seconds / 5 / estimate)
            estimate = executor.submit(_time_in_worker, name, epochs).result()
            epoch_counts.append(math.ceil(round_seconds / estimate))
        for _ in range(round_count):
            for (workload, name, executor), epochs in zip(workers, epoch_counts, strict=True):
                seconds = executor.submit(_time_in_worker, name, epochs).result()
                times = results[workload.name]
                times[name] = min(seconds / workload.step_count * 1e6, times.get(name, math.inf))
    return results


def print_table(results):
    print("| | " + " | ".join(results) + " |")
    print("|---" + "|--:" * len(results) + "|")
    for name in dict.fromkeys(name for times in results.values() for name in times):
        cells = [f"{times.get(name, math.nan):.1f}" for times in results.values()]
        print(f"| {name} | {' | '.join(cells)} |")
    cells = []
    for times in results.values():
        peer_times = [value for name, value in times.items() if not name.startswith("chainrule")]
        cells.append(f"{min(peer_times, default=math.nan) / times.get('chainrule', math.nan):.2f}x")
    print(f"| Speed-up over the fastest peer | {' | '.join(cells)} |")


def run_smoke_test():
    """Time one short run of chainrule, on CPU tensors if there is no GPU."""
    if not find_spec("torch"):
        print("Skipped: PyTorch is not installed.")
        return
    import torch

    settings = {} if torch.cuda.is_available() else {"device": "cpu", "engine": "torch"}
    workload = STANDARD_WORKLOADS[0].shorten()
    _train_functions["chainrule"], _ = prepare_chainrule(workload, **settings)
    print_table({workload.name: {"chainrule": _time_in_worker("chainrule", 2) * 1e6}})


def main():
    workload_names = [workload.name for workload in STANDARD_WORKLOADS]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", default=[""], help="prefixes of implementation names")
    parser.add_argument("--workloads", nargs="+", default=workload_names, choices=workload_names)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=0.3, help="the duration of a round")
    parser.add_argument("--json", type=Path, help="also write the microseconds to this file")
    parser.add_argument("--quick", action="store_true", help="a smoke run that needs no GPU")
    options = parser.parse_args()
    if options.quick:
        run_smoke_test()
        return
    workloads = [workload for workload in STANDARD_WORKLOADS if workload.name in options.workloads]
    results = measure_microseconds(workloads, tuple(options.only), options.rounds, options.seconds)
    print_table(results)
    if options.json:
        options.json.write_text(json.dumps(results))


if __name__ == "__main__":
    main()
