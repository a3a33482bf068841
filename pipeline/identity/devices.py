"""How many GPUs a launch had, where its settings or its tracker say so."""

import re
from collections.abc import Mapping

from .logs import Param

# Each pair is GPUs to a node, and nodes: of verl, of NeMo RL, and of scripts that follow torchrun.
_PER_NODE = (
    ("trainer.n_gpus_per_node", "trainer.nnodes"),
    ("cluster.gpus_per_node", "cluster.num_nodes"),
    ("gpus_per_node", "num_nodes"),
)
_CPU_FLAGS = ("use_cpu", "no_cuda")
_DEVICE_NAMES = ("device", "accelerator", "trainer.accelerator")
# Ultralytics lists its GPUs by index.
_INDICES = re.compile(r"\[?(?:cuda:)?\d+(?:, ?\d+)*\]?")


def gpus_of(params: Mapping[str, Param], on_machine: int | None) -> int | None:
    """None for a job that used none. What its machine had counts only where no setting tells."""

    def text(name: str) -> str:
        return (params[name].text or "").lower() if name in params else ""

    def count(name: str) -> int | None:
        number = params[name].number if name in params else None
        return int(number) if number is not None and 0 <= number < 1e6 and number.is_integer() else None

    if "true" in map(text, _CPU_FLAGS) or {"cpu", "tpu"} & set(map(text, _DEVICE_NAMES)):
        return None
    for per_node, nodes in _PER_NODE:
        if gpus := count(per_node):
            return gpus * (count(nodes) or 1)
    processes = count("global_world_size") or count("world_size")
    if (per_process := count("n_gpu")) is not None:
        # Older Trainers saved no world size, and gave a rank only to a process that was one of several.
        if processes is None and per_process == 1 and count("local_rank") is not None:
            return on_machine
        return per_process * (processes or 1) or None
    if text("trainer.accelerator") in ("gpu", "cuda") and (gpus := count("trainer.devices")):
        return gpus * (count("trainer.num_nodes") or 1)
    if processes and (on_machine or "global_world_size" in params) and processes > 1:
        return processes
    if _INDICES.fullmatch(text("device")):
        return text("device").count(",") + 1
    return on_machine
