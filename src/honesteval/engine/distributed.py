"""The processes of one evaluation. With one process, every method here is a plain call."""

import contextlib
import importlib
import os
import traceback
import weakref
from collections.abc import Callable, Iterator
from datetime import timedelta
from typing import Any, TypeVar

import torch
import torch.distributed as dist

from honesteval.core.errors import InputError, RankLost

T = TypeVar("T")


class Ranks:
    """Without `distributed`, or without a process group, this process is alone."""

    def __init__(self, distributed: bool = False) -> None:
        grouped = distributed and dist.is_available() and dist.is_initialized()
        if distributed and not grouped and int(os.environ.get("WORLD_SIZE", "1")) > 1:
            raise InputError(
                "distributed=True, and there is no process group to join.\n"
                "Call torch.distributed.init_process_group() first."
            )
        self.size = dist.get_world_size() if grouped else 1
        self.rank = dist.get_rank() if grouped else 0
        self.many, self.is_first = self.size > 1, self.rank == 0

    @classmethod
    def of_process(cls) -> "Ranks":
        return cls(dist.is_available() and dist.is_initialized())

    def gather(self, value: T) -> list[T]:
        """Every rank's value, on every rank."""
        if not self.many:
            return [value]
        values: list[Any] = [None] * self.size
        try:
            dist.all_gather_object(values, value, _object_group(dist.group.WORLD))
        except RuntimeError as error:
            raise RankLost(
                f"rank {self.rank} lost contact with another rank, which has probably died, so "
                "the evaluation is unfinished.\nSee that rank's output for the cause."
            ) from error
        return values

    def barrier(self) -> None:
        self.gather(None)

    def each(self, work: Callable[[], T]) -> list[T]:
        """Every rank's result. If one raises, all do, so that none is left waiting."""
        if not self.many:
            return [work()]
        try:
            value = work()
        except Exception as error:
            plain = isinstance(error, InputError)
            self.gather((None, (plain, str(error) if plain else traceback.format_exc(limit=-1))))
            raise
        outcomes: list[tuple[T, Any]] = self.gather((value, None))
        for rank, (_, failure) in enumerate(outcomes):
            if failure is not None:
                raise (InputError if failure[0] else RankLost)(f"on rank {rank}: {failure[1]}")
        return [value if rank == self.rank else other for rank, (other, _) in enumerate(outcomes)]

    def on_first(self, work: Callable[[], T]) -> T:
        """Done by the first rank alone, and known to all."""
        first: Any = self.each(work if self.is_first else lambda: None)[0]
        return first

    @contextlib.contextmanager
    def same_buffers(self, model: Any) -> Iterator[None]:
        """DDP's ranks differ in their BatchNorm statistics; for a while, all have the first's."""
        if not self.many or not isinstance(model, torch.nn.Module):
            yield
            return
        saved = model.state_dict().keys()
        buffers = {name: buffer for name, buffer in model.named_buffers() if name in saved}
        buffers = {name: buffer for name, buffer in buffers.items() if not buffer.is_meta}
        own = {name: buffer.cpu().clone() for name, buffer in buffers.items()}

        def fill(values: dict[str, torch.Tensor]) -> None:
            for name, buffer in buffers.items():
                buffer.data.copy_(values[name])

        fill(self.on_first(lambda: own))
        try:
            yield
        finally:
            fill(own)


# Held weakly: a group that outlives `destroy_process_group` keeps its threads, and one of them
# now and then aborts the process as Python exits.
_gloo_beside: weakref.WeakKeyDictionary[Any, weakref.ref[Any]] = weakref.WeakKeyDictionary()


def _object_group(world: Any) -> Any:
    """Gloo notices a dead peer at once, where NCCL would wait for its timeout."""
    if "gloo" in dist.get_backend(world):
        return world
    if world not in _gloo_beside:
        group = dist.new_group(backend="gloo", timeout=_chosen_timeout(world))
        _gloo_beside[world] = weakref.ref(group)
    return _gloo_beside[world]()


def _chosen_timeout(world: Any) -> timedelta | None:
    """That of `init_process_group`, for which torch has no public getter. None if not given."""
    options = getattr(world._get_backend(world._device_types[0]), "options", None)
    timeout = getattr(options, "_timeout", None)
    return None if timeout == dist.constants.default_pg_nccl_timeout else timeout


@contextlib.contextmanager
def joined() -> Iterator[Ranks]:
    """The process group that exists, or under torchrun a new one."""
    launched = int(os.environ.get("WORLD_SIZE", "1")) > 1 and "RANK" in os.environ
    if not launched or dist.is_initialized():
        yield Ranks.of_process()
        return
    if torch.cuda.is_available():
        torch.cuda.set_device(int(os.environ.get("LOCAL_RANK", "0")) % torch.cuda.device_count())
    # Models import this late, and it would then keep the group, as its functions' default.
    importlib.import_module("torch.distributed.nn")
    # The others wait this long at most while the first rank scores and uploads.
    dist.init_process_group("gloo", timeout=timedelta(hours=6))
    try:
        yield Ranks(True)
    finally:
        dist.destroy_process_group()
