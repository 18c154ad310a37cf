"""The trainer."""

from __future__ import annotations

import inspect
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, TypeAlias, overload

from .. import _core
from .._arrays import as_count, as_real
from .._graph import Graph
from .builtin import Relations, plain_option
from .data import Data, Dataset, GraphCollection, expected, read_data
from .features import AnyFeatures, wrap_features
from .model import Model
from .models import model_from
from .module import Module, Path, named_handles
from .optimizers import Optimizer
from .plan import keeping
from .tensor import Tensor

Executor: TypeAlias = Literal["plan", "unhoisted", "eager"]


class EpochReport(NamedTuple):
    """``epoch`` counts from 1, and ``seconds`` leaves validation out. The last two may be None."""

    epoch: int
    loss: float
    seconds: float
    val_loss: float | None
    val_score: float | None


@dataclass(frozen=True)
class TrainResult:
    """``train``, ``val`` and ``test`` have each score by name, at the best epoch by ``metric``.

    ``epoch_seconds`` is the median. ``explanation`` describes the plan, or says why there was none.
    """

    metric: str
    test: dict[str, float]
    best_epoch: int
    epochs_run: int
    epoch_seconds: float
    val: dict[str, float] = field(repr=False)
    train: dict[str, float] = field(repr=False)
    loss: float = field(repr=False)
    history: list[EpochReport] = field(repr=False)
    epochs_resumed: int = field(repr=False)
    first_epoch_seconds: float = field(repr=False)
    is_planned: bool = field(repr=False)
    explanation: str = field(repr=False)
    profile: str = field(repr=False)
    settings: dict[str, Any] = field(repr=False, default_factory=dict)


class TrainedModel(NamedTuple):
    """The model is as ``load_model`` would give it, and works in the data's own units."""

    model: Model
    result: TrainResult


@overload
def train(data: Data | Path, /, **settings: Any) -> TrainedModel: ...
@overload
def train(
    model: Module, optimizer: Optimizer, data: Dataset | GraphCollection, /, **options: Any
) -> TrainResult: ...
def train(*arguments: Any, **options: Any) -> TrainedModel | TrainResult:
    """Trains with validation and early stopping, and keeps the weights of the best epoch.

    ``model, result = train(data, model="sage", layers=3)`` is ``nearhop train``. It takes data or a
    path, and the command's flags as keywords. It chooses the rest from the data, and lists them in
    ``result.settings``.

    ``result = train(model, optimizer, data)`` trains a model of yours, for nodes or whole graphs,
    and leaves it in evaluation mode. It calls ``model(g, x)``, with ``edge_attr``, ``edge_type``,
    ``relations`` or ``offsets`` if ``forward`` names them. Its options are ``epochs=200``,
    ``patience=100``, ``metric``, ``validate_every=1``, ``clip``, ``schedule`` (from the epoch to a
    factor for the rate), ``precision`` ("bf16" takes the steps under ``autocast``), and
    ``batch_size``, ``fanouts`` and ``seed`` for mini-batches.

    Both take ``on_epoch``, which is called with each EpochReport; ``checkpoint``, a file to save to
    each ``checkpoint_every`` seconds and to resume from; ``profile``; and ``executor``. A
    ``forward`` in Python runs eagerly unless that is "plan", which records it as a Plan does.
    """
    if len(arguments) == 1 and not isinstance(arguments[0], Module):
        return train_recipe(arguments[0], **options)
    if len(arguments) == 3:
        return train_model(*arguments, **options)
    raise TypeError("train: expected (data), or (model, optimizer, data), and then keywords")


def run_options(
    executor: Executor,
    on_epoch: Callable[[EpochReport], object] | None = None,
    checkpoint: Path | None = None,
    checkpoint_every: float = 60,
    profile: bool = False,
) -> dict[str, Any]:
    require_function("on_epoch", on_epoch)
    return {
        "executor": str(executor),
        "on_epoch": on_epoch and (lambda report: on_epoch(EpochReport(*report))),
        "checkpoint": "" if checkpoint is None else os.fspath(checkpoint),
        "checkpoint_every": as_real("train", "checkpoint_every", checkpoint_every),
        "profile": bool(profile),
    }


def require_function(name: str, value: object) -> None:
    if value is not None and not callable(value):
        raise TypeError(f"train: {name} must be a function, found {type(value).__name__}")


def take_run_options(options: dict[str, Any], usual: Executor) -> dict[str, Any]:
    given = {name: options.pop(name, None) for name in inspect.signature(run_options).parameters}
    given["executor"] = given["executor"] or usual
    return run_options(**{name: value for name, value in given.items() if value is not None})


def checked_setting(name: str, value: Any) -> Any:
    """In the type and the range of the command's flag of that name."""
    table = _core.setting_table()
    if name not in table:
        raise TypeError(f"train: there is no setting {name!r}; there are {', '.join(table)}")
    usual, low, high, choices = table[name]
    value = plain_option("train", name, value)
    if name == "fanouts" and isinstance(value, list):
        value = ",".join(map(str, value))
    if isinstance(usual, float) and type(value) is int:
        value = float(value)
    if type(value) is not type(usual):
        raise TypeError(f"train: {name} must be of type {type(usual).__name__}, found {value!r}")
    if choices and value not in choices:
        raise ValueError(f"train: {name} must be one of {', '.join(choices)}; found {value!r}")
    if isinstance(usual, int) and not isinstance(usual, bool):
        high = min(high, 2**63 - 1)
    if not isinstance(value, str | bool) and not low <= value <= high:
        raise ValueError(f"train: {name} must be from {low:g} to {high:g}, found {value}")
    return value


def result_of(fields: dict[str, Any], settings: dict[str, Any]) -> TrainResult:
    history = [EpochReport(*report) for report in fields.pop("history")]
    return TrainResult(**fields, history=history, settings=settings)


def train_recipe(data: Data | Path, /, device: str | None = None, **given: Any) -> TrainedModel:
    running = take_run_options(given, "plan")
    settings = {name: checked_setting(name, x) for name, x in given.items() if x is not None}
    if isinstance(data, str | os.PathLike):
        data = read_data(data, seed=settings.get("seed", 0))
    handle, fields, chosen = _core.train_recipe(
        expected(Data, data, "train")._handle, list(settings.items()), str(device or ""), running
    )
    return TrainedModel(model_from(handle), result_of(fields, dict(chosen)))


def python_forward(model: Module, data: Dataset | GraphCollection) -> Callable[..., _core.Tensor]:
    wanted = inspect.signature(model.forward).parameters
    if isinstance(data, GraphCollection) and "offsets" not in wanted:
        raise TypeError("train: for whole graphs, forward must have a parameter named offsets")
    typed: dict[str, Any] = {}
    if isinstance(data, Dataset) and data.edge_type is not None:
        device = next((x.device for x in model.parameters()), "cpu")
        typed["edge_type"] = data.edge_type.to(device)
        if "relations" in wanted:
            typed["relations"] = Relations(
                data.graph.to(device), data.edge_type, data.num_edge_types
            )

    def forward(training: bool, g: _core.Graph, *inputs: AnyFeatures | None) -> _core.Tensor:
        x, edge_attr, offsets = (None if part is None else wrap_features(part) for part in inputs)
        extras = typed | {"edge_attr": edge_attr, "offsets": offsets}
        if model.training != training:
            model.train(training)
        out = model(
            Graph(g), x, **{k: v for k, v in extras.items() if k in wanted and v is not None}
        )
        return expected_tensor(out)._handle

    return forward


def expected_tensor(out: object) -> Tensor:
    if not isinstance(out, Tensor):
        raise TypeError(f"train: forward must return a nearhop.Tensor, found {type(out).__name__}")
    return out


def train_model(
    model: Module,
    optimizer: Optimizer,
    data: Dataset | GraphCollection,
    /,
    *,
    epochs: int = 200,
    patience: int = 100,
    validate_every: int = 1,
    clip: float = 0.0,
    batch_size: int = 0,
    metric: str | None = None,
    schedule: Callable[[int], float] | None = None,
    fanouts: Sequence[int] = (),
    seed: int = 0,
    precision: Literal["fp32", "bf16"] = "fp32",
    **rest: Any,
) -> TrainResult:
    roles = (model, Module), (optimizer, Optimizer), (data, Dataset | GraphCollection)
    if not all(isinstance(argument, kind) for argument, kind in roles):
        found = ", ".join(type(argument).__name__ for argument, _ in roles)
        raise TypeError(
            f"train: expected Module, Optimizer, and Dataset or GraphCollection; found {found}"
        )
    if isinstance(model, Model) and model.architecture["links"]:
        raise ValueError("train: a model of links is trained by train(data, task='links')")
    if not {x._handle for x in model.parameters()} & {x for _, x in optimizer._names(None)}:
        raise ValueError("train: the optimizer has none of the model's parameters")
    require_function("schedule", schedule)
    is_builtin = isinstance(model, Model) and type(model).forward is Model.forward
    options = take_run_options(rest, "plan" if is_builtin else "eager")
    if rest:
        raise TypeError(f"train: with a model and an optimizer there is no option {min(rest)!r}")
    given = {"epochs": epochs, "patience": patience, "validate_every": validate_every, "clip": clip}
    settings = {k: checked_setting(k, v) for k, v in (given | {"batch_size": batch_size}).items()}
    settings["metric"] = metric and checked_setting("metric", metric)
    settings["precision"] = checked_setting("precision", precision)
    settings["fanouts"] = plain_option("train", "fanouts", list(fanouts))
    settings["seed"] = as_count("train", "seed", seed)
    if not all(-1 <= fanout < 2**31 for fanout in settings["fanouts"]):
        raise ValueError(f"train: fanouts must be counts or -1, found {settings['fanouts']}")
    options["schedule"] = schedule and (lambda epoch: as_real("train", "schedule", schedule(epoch)))
    model.train()
    try:
        with keeping(set()):
            fields = _core.train_model(
                model._handle if isinstance(model, Model) and is_builtin else None,
                [] if is_builtin else named_handles("train", model.state_dict()),
                None if is_builtin else python_forward(model, data),
                optimizer._handle,
                data._handle,
                options | settings,
            )
    finally:
        model.eval()
    return result_of(fields, settings)
