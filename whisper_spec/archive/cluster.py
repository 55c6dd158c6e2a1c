"""The same job on Ray Data: a pool of actors, each of which loads the model once."""

import logging
import os
import pickle
import re
import sys
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import ray
import ray.data

from whisper_spec.archive.plan import Input, Outcome, Plan
from whisper_spec.drafts.reference import is_reference, with_absolute_path
from whisper_spec.errors import OptionError, WhisperSpecError, WhisperSpecWarning, first_line
from whisper_spec.options import ModelOptions

_CPU_THREADS = 4  # for each actor, unless --threads is given; more actors scale better than more threads
_MAX_GROUP_SIZE = 16  # files in a task at most, so that short ones share batches
_RETRIES = 3
_TELEMETRY_VARIABLE = "ORT_DISABLE_TELEMETRY"
_APPLE_CHIP = re.compile(r"accelerator_type:M\d(-\w+)?")  # M3-Pro, but not NVIDIA's M60


def _set_environment(values: Mapping[str, str | None]) -> None:
    for name, value in values.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value


@contextmanager
def without_reporting() -> Iterator[dict[str, str | None]]:
    """For starting Ray. Even with reports off, its head asks cloud metadata services where it runs; with a proxy
    that has no host, that request is never made. Yields the proxy settings that workers must get back."""
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    during = {"http_proxy": "http://", "no_proxy": "localhost", "grpc_proxy": ""}
    before = {name: os.environ.get(name) for name in during}
    _set_environment(during)
    try:
        yield before
    finally:
        _set_environment(before)


class _Actor:
    def __init__(self, plan: Plan, environment: Mapping[str, str | None]) -> None:
        _set_environment(environment)
        os.environ.setdefault(_TELEMETRY_VARIABLE, "1")
        warnings.simplefilter("ignore", WhisperSpecWarning)  # they reach the user in each recording's outcome
        self._plan = plan
        self._worker: Any = None

    def __call__(self, row: dict[str, bytes]) -> dict[str, bytes]:
        """Rows are pickled, since Arrow takes no file name that is not valid UTF-8."""
        from whisper_spec.archive.worker import Worker

        try:
            if self._worker is None:
                self._worker = Worker(self._plan)
            inputs = pickle.loads(row["inputs"])
            outcomes = list(self._worker.run(inputs))
            return {"result": pickle.dumps(outcomes)}
        except WhisperSpecError as error:  # a wrong model or option, which would fail every task alike
            return {"result": pickle.dumps(error)}


def run_on_ray(plan: Plan, inputs: list[Input], address: str) -> Iterator[Outcome]:
    environment = _connect(address)
    if _TELEMETRY_VARIABLE in os.environ:  # a running cluster's workers inherit nothing from us
        environment[_TELEMETRY_VARIABLE] = os.environ[_TELEMETRY_VARIABLE]
    try:
        threads, resources, n_actors = _pool(plan)
        model_options = replace(plan.model_options, threads=threads)
        actor_plan = _with_absolute_paths(replace(plan, model_options=model_options))
        remaining = {given.output_name: given for given in inputs}
        group_size = min(max(len(inputs) // (4 * n_actors), 1), _MAX_GROUP_SIZE)
        # A file that kills its worker at every try takes its group along, so what is left then goes one by one.
        for size in (group_size, 1):
            if not remaining:
                break
            groups = _groups(remaining.values(), size)
            for outcome in _map(groups, (actor_plan, environment), resources, n_actors):
                given = remaining.pop(outcome.given.output_name)
                yield outcome._replace(given=given)
        for given in remaining.values():
            yield Outcome(given, "failed", f"{given.source}: its worker failed at every try. See Ray's logs.")
    finally:
        ray.shutdown()


def _groups(inputs: Iterable[Input], size: int) -> list[list[Input]]:
    absolute = []
    for given in inputs:
        path = Path(str(given.source)).absolute()
        absolute.append(replace(given, source=str(path)))
    return [absolute[start : start + size] for start in range(0, len(absolute), size)]


def _connect(address: str) -> dict[str, str | None]:
    is_local = address == "local"
    try:
        with without_reporting() as environment:
            own: dict[str, Any] = {"include_dashboard": False} if is_local else {}
            ray.init(address, logging_level=logging.ERROR, log_to_driver=False, **own)
    except (ConnectionError, ValueError, RuntimeError) as error:
        raise OptionError(f"Cannot reach Ray at {address}: {first_line(error)}.") from error
    logging.getLogger("ray.data").setLevel(logging.ERROR)
    warnings.filterwarnings("ignore", "`ray_remote_args` is deprecated")  # nothing else bounds the retries
    context = ray.data.DataContext.get_current()
    context.enable_progress_bars = False
    context.max_errored_blocks = -1
    context.execution_no_progress_timeout_s = -1  # one recording may take hours
    context.max_consecutive_actor_init_deaths = _RETRIES
    return environment if is_local else {}


def _pool(plan: Plan) -> tuple[int, dict[str, int], int]:
    """An actor's threads and resources, and how many such the cluster holds."""
    options = plan.model_options
    alive = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    nodes = [node for node in alive if node.get("CPU", 0) >= 1]
    gpu_nodes = [node for node in nodes if _would_use_gpu(node, options)]

    cpus_a_gpu = [node["CPU"] // node["GPU"] for node in gpu_nodes]
    cpu_shares = cpus_a_gpu or [node["CPU"] for node in nodes]
    smallest_share = int(min([_CPU_THREADS, *cpu_shares]))
    threads = options.threads or max(smallest_share, 1)

    if gpu_nodes:
        n_actors = sum(min(node["CPU"] // threads, node["GPU"]) for node in gpu_nodes)
    else:
        n_actors = sum(node["CPU"] // threads for node in nodes)
    if not n_actors:
        raise OptionError(f"No node of this Ray cluster has {threads} CPUs. Add one, or give fewer --threads.")
    resources = {"num_cpus": threads, "num_gpus": 1 if gpu_nodes else 0}
    return threads, resources, int(n_actors)


def _would_use_gpu(node: Mapping[str, float], options: ModelOptions) -> bool:
    """Ray counts a Mac's GPU like any other, but only --device mps runs on it."""
    device = str(options.device).lower()
    needs_cpu = device == "cpu" or options.precision == "int8" or options.backend.lower() == "kernels"
    if needs_cpu or node.get("GPU", 0) < 1:
        return False
    return _has_apple_gpu(node) == (device == "mps")


def _has_apple_gpu(node: Mapping[str, float]) -> bool:
    chips = [name for name in node if name.startswith("accelerator_type:")]
    if not chips:  # Ray gives no name to a chip that it does not know
        return sys.platform == "darwin"
    return any(_APPLE_CHIP.fullmatch(chip) for chip in chips)


def _with_absolute_paths(plan: Plan) -> Plan:
    """An actor's working folder is not ours."""

    def absolute(options: Any, *names: str) -> Any:
        changes = {}
        for name in names:
            value = getattr(options, name)
            if not value or isinstance(value, tuple):
                continue
            if name == "draft" and is_reference(value):
                changes[name] = with_absolute_path(value)
                continue
            path = Path(value).expanduser()
            if path.exists() or name == "model_dir":  # anything else is a model's name
                changes[name] = str(path.absolute())
        return replace(options, **changes)

    return replace(
        plan,
        output_dir=plan.output_dir.absolute(),
        model_options=absolute(plan.model_options, "model", "draft", "model_dir", "speaker_model"),
        options=absolute(plan.options, "glossary", "draft_text", "replace", "speaker_turns", "voices"),
    )


def _map(groups: list[list[Input]], arguments: tuple, resources: dict[str, Any], n_actors: int) -> Iterator[Outcome]:
    size = min(n_actors, len(groups))
    pool = ray.data.ActorPoolStrategy(min_size=1, max_size=size, initial_size=size, max_tasks_in_flight_per_actor=1)
    rows = [{"inputs": pickle.dumps(group)} for group in groups]
    tasks = ray.data.from_items(rows, override_num_blocks=len(groups))
    actor: Any = _Actor
    results = tasks.map(actor, compute=pool, fn_constructor_args=arguments, max_task_retries=_RETRIES, **resources)
    for batch in results.iter_batches(batch_size=None, prefetch_batches=0):
        for result in map(pickle.loads, batch["result"]):
            if isinstance(result, WhisperSpecError):
                raise result
            yield from result
