"""Where a run trains: its devices, and the processes that were started for them."""

import os
import zlib
from dataclasses import dataclass
from typing import NamedTuple, Self

import torch
from lightning.pytorch.plugins.environments import (
    ClusterEnvironment,
    LightningEnvironment,
    LSFEnvironment,
    MPIEnvironment,
    SLURMEnvironment,
    TorchElasticEnvironment,
)

from gnnzoo.errors import GnnzooError
from gnnzoo.train.config import TrainConfig

PORTS = range(15_000, 32_000)  # below those that the system hands out by itself


@dataclass(frozen=True)
class Devices:
    """Where one run trains. With more than one device, it uses DDP: a process for each."""

    accelerator: str = "cpu"
    per_node: int = 1
    nodes: int = 1
    indices: tuple[int, ...] = ()  # of the GPUs, if the recipe names them
    is_automatic: bool = False  # whether this machine decided the accelerator

    @classmethod
    def of(cls, recipe: TrainConfig) -> Self:
        """Return the devices that a recipe asks for, with "auto" and "gpu" decided."""
        accelerator = recipe.accelerator
        if accelerator == "auto":
            accelerator = "cuda" if torch.cuda.is_available() else "cpu"
        elif accelerator == "gpu":
            accelerator = "mps" if torch.backends.mps.is_available() else "cuda"
        indices = () if isinstance(recipe.devices, int) else tuple(recipe.devices)
        count = recipe.devices if isinstance(recipe.devices, int) else len(indices)
        return cls(accelerator, count, recipe.nodes, indices, recipe.accelerator == "auto")

    @property
    def is_distributed(self) -> bool:
        """Whether the run takes several processes."""
        return self.per_node * self.nodes > 1

    @property
    def takes_any_gpu(self) -> bool:
        """Whether the run wants one GPU, and leaves open which."""
        return self.accelerator == "cuda" and not self.is_distributed and not self.indices

    @property
    def is_first_process(self) -> bool:
        """Whether this process writes files. Under DDP, every process runs the whole command."""
        if not self.is_distributed:
            return True
        environment = self.environment()
        return environment.node_rank() == environment.local_rank() == 0

    def environment(self) -> ClusterEnvironment:
        """Return what tells Lightning this process's rank, and whether to start the others.

        Lightning's own choice takes a batch script for one of its job's tasks, and then waits for
        tasks that nobody started.
        """
        if not self.is_distributed:  # a lone run must not take a job's other tasks for its peers
            return LightningEnvironment()
        if TorchElasticEnvironment.detect():
            return TorchElasticEnvironment()
        if (step := _submitit_step() or _srun_step()) and step.tasks > 1:
            return _StepEnvironment(step)
        for kind in (LSFEnvironment, MPIEnvironment):
            if kind.detect():
                return kind()
        return LightningEnvironment()

    def check(self) -> None:
        """Raise, and say what to do, unless a run that starts here gets exactly these devices."""
        self._check_processes()
        self._check_gpus()

    def _check_processes(self) -> None:
        environment, wanted = self.environment(), self.per_node * self.nodes
        asked = (
            f"train.devices={self.per_node} and train.nodes={self.nodes} take {wanted} processes"
        )
        srun = f"srun --nodes={self.nodes} --ntasks-per-node={self.per_node}"
        torchrun = f"torchrun --nnodes={self.nodes} --nproc-per-node={self.per_node}"
        if isinstance(environment, _StepEnvironment):
            tasks, nodes = environment.step.tasks, environment.step.nodes
            if nodes != self.nodes or tasks not in (nodes, wanted) or environment.step.is_uneven:
                raise GnnzooError(
                    f"{asked}, as many on each node, but this job started {tasks} tasks on "
                    f"{nodes} node(s); change those settings, or start it with `{srun}`"
                )
        elif isinstance(environment, TorchElasticEnvironment):
            started = environment.world_size(), int(os.environ["LOCAL_WORLD_SIZE"])
            if started != (wanted, self.per_node):
                raise GnnzooError(
                    f"{asked}, but torchrun started {started[0]}, with {started[1]} on this node; "
                    f"change those settings, or start it with `{torchrun}`"
                )
        elif isinstance(environment, LightningEnvironment) and self.nodes > 1:
            has_rank = "NODE_RANK" in os.environ or "GROUP_RANK" in os.environ
            if not (has_rank and "MASTER_ADDR" in os.environ):
                raise GnnzooError(
                    f"{asked}, but the command was started on one node only; put `{srun}` before "
                    f"it, or start it on each node with `{torchrun}`"
                )

    def _check_gpus(self) -> None:
        visible = visible_gpus()
        wanted = max(self.indices) + 1 if self.indices else self.per_node
        cause = "torch sees no GPU" if torch.backends.cuda.is_built() else "this torch has no CUDA"
        if self.accelerator == "cuda" and visible < wanted:
            if visible:
                cause = f"torch sees only {visible}"
            if torch.backends.cuda.is_built() and "SLURM_JOB_ID" in os.environ:
                # With --gpus-per-task, each task sees just its own.
                cause += f"; ask Slurm for them by node, with --gpus-per-node={wanted}"
            raise GnnzooError(f"train.accelerator and train.devices need {wanted} GPU(s): {cause}")
        is_hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
        has_gpus = os.environ.get("SLURM_GPUS_ON_NODE", "0") != "0" and not is_hidden
        if self.is_automatic and has_gpus and not visible:
            raise GnnzooError(
                f"Slurm gave this job a GPU, but {cause}; install a build of torch that suits the "
                "node's driver, or set train.accelerator=cpu"
            )


def visible_gpus() -> int:
    """Return how many CUDA devices this process can use."""
    return torch.cuda.device_count() if torch.cuda.is_available() else 0


class _Step(NamedTuple):
    """The tasks that one `srun` started, and this process's place among them."""

    name: str  # the same for all its tasks
    tasks: int
    local_rank: int
    nodes: int = 1
    node_rank: int = 0
    first_host: str = "127.0.0.1"
    is_uneven: bool = False  # whether some nodes have more tasks than others


def _srun_step() -> _Step | None:
    """Return the step that started this process.

    A batch script has the job's variables, such as SLURM_NTASKS, but none of a step's. The shell of
    `srun --pty` has both, and yet a command that is typed there runs only once.
    """
    slurm = {key.removeprefix("SLURM_"): x for key, x in os.environ.items() if key[:6] == "SLURM_"}
    if "STEP_NUM_TASKS" not in slurm or ("PTY_PORT" in slurm and os.isatty(0)):
        return None
    name = f"{slurm.get('JOB_ID')}.{slurm.get('STEP_ID')}"
    step = _Step(name, int(slurm["STEP_NUM_TASKS"]), int(slurm.get("LOCALID", 0)))
    if (nodes := int(slurm.get("STEP_NUM_NODES", 1))) == 1:
        return step
    return step._replace(
        nodes=nodes,
        node_rank=int(slurm["NODEID"]),
        first_host=SLURMEnvironment.resolve_root_node_address(slurm["STEP_NODELIST"]),
        is_uneven="," in slurm.get("STEP_TASKS_PER_NODE", ""),  # "3,1", where even is "2(x2)"
    )


def _submitit_step() -> _Step | None:
    """Return the tasks that submitit's `cluster=local` started in place of `srun`."""
    if os.environ.get("SUBMITIT_EXECUTOR") != "local":
        return None
    job, tasks, rank = (os.environ[f"SUBMITIT_LOCAL_{x}"] for x in ("JOB_ID", "NTASKS", "LOCALID"))
    return _Step(job, int(tasks), int(rank))


class _StepEnvironment(LightningEnvironment):
    """A task for each device; or a task on each node, which then starts that node's others."""

    def __init__(self, step: _Step) -> None:
        super().__init__()
        self.step = step

    @property
    def creates_processes_externally(self) -> bool:
        return self.step.tasks > self.step.nodes or super().creates_processes_externally

    @property
    def main_address(self) -> str:
        return os.environ.get("MASTER_ADDR", self.step.first_host)

    @property
    def main_port(self) -> int:
        by_name = PORTS[zlib.crc32(self.step.name.encode()) % len(PORTS)]
        return int(os.environ.get("MASTER_PORT", by_name))

    def local_rank(self) -> int:
        return self.step.local_rank if self.step.tasks > self.step.nodes else super().local_rank()

    def node_rank(self) -> int:
        return self.step.node_rank
