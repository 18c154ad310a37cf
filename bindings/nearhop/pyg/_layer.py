"""What our subclasses of PyG's layers have in common."""

import copy
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar

import torch

from ._paths import NOT_CALLED, NotAccelerated, note_path, reducer_of, require_unobserved

# The code that PyG generates for a subclass imports * from here.
__all__ = ["Accelerated"]


# Each of PyG's classes, and ours that takes its place.
REPLACEMENTS: dict[type, type["Accelerated"]] = {}


def steps_of(cls: Any, pyg_class: Any) -> tuple[Any, ...]:
    steps = cls.message, cls.aggregate, cls.update, cls.message_and_aggregate, cls.edge_update
    return (*steps, pyg_class.forward)


class Accelerated(torch.nn.Module):
    """Runs the engine's layer of the same name on this module's parameters, where it can.

    After a call, ``fallback_reason`` is None if it did, and otherwise says why PyG's code ran.
    """

    fallback_reason: str | None = NOT_CALLED

    _pyg_class: ClassVar[type]
    _pyg_steps: ClassVar[tuple[Any, ...]]
    _has_own_propagate: ClassVar[bool] = False
    _takes_any_reducer: ClassVar[bool] = False

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...

    def __init_subclass__(cls, **keywords: Any) -> None:
        super().__init_subclass__(**keywords)
        parent = cls.__bases__[-1]
        if cls.__module__.startswith("nearhop.") and not issubclass(parent, Accelerated):
            cls._pyg_class = parent
            cls._pyg_steps = steps_of(parent, parent)
            cls.__doc__ = (
                f"{cls.__doc__}\n\nSee ``torch_geometric.nn.{parent.__name__}`` for its arguments."
            )
            REPLACEMENTS[parent] = cls
        elif "propagate" in vars(cls) or "edge_updater" in vars(cls):
            cls._has_own_propagate = True

    def _either(self, pyg_forward: Callable[..., Any], *arguments: Any) -> Any:
        try:
            result = self._native(self._reducer(), *arguments)
        except NotAccelerated as refusal:
            note_path(self, refusal.args[0])
        else:
            note_path(self, None)
            return result
        return pyg_forward(*arguments)

    def _native(self, reducer: str, *arguments: Any) -> Any:
        raise NotImplementedError

    def _reducer(self) -> str:
        """Also makes the checks that do not depend on the arguments."""
        require_unobserved(self)
        if self._has_own_step():
            raise NotAccelerated("a step of its message passing has been replaced")
        if self.node_dim != -2 and self.node_dim != 0:
            raise NotAccelerated("its node_dim is not the first of two axes")
        reducer = reducer_of(self)
        if reducer != "sum" and not self._takes_any_reducer:
            raise NotAccelerated("its aggr is not a sum")
        return reducer

    def _has_own_step(self) -> bool:
        """In a subclass, in this layer, or patched into PyG's class."""
        own = self.__dict__
        for step, original in zip(steps_of(type(self), self._pyg_class), self._pyg_steps):  # noqa: B905
            if step is not original:
                return True
        if "message" in own or "aggregate" in own or "update" in own or "edge_update" in own:
            return True
        if "message_and_aggregate" in own or "edge_updater" in own or self._has_own_propagate:
            return True
        # Explaining a layer leaves PyG's own method on it.
        return "propagate" in own and not own["propagate"].__module__.startswith("torch_geometric")

    def _as_pyg(self) -> Any:
        """A layer of PyG's class that shares all of this one's state."""
        layer: Any = object.__new__(self._pyg_class)
        layer.__dict__.update(self.__dict__)
        layer.__dict__.pop("fallback_reason", None)
        return layer

    def _set_jittable_templates(self, *arguments: Any, **keywords: Any) -> None:
        # PyG generates propagate() from a class's name and source, which must be those of its own.
        if type(self) is not REPLACEMENTS[self._pyg_class]:
            self.inspector.get_source(self._pyg_class)  # which it then remembers under that name
            super()._set_jittable_templates(*arguments, **keywords)  # type: ignore[misc]
            return
        inspector = self.__dict__["inspector"] = copy.copy(self.inspector)
        inspector._cls = self._pyg_class
        self._as_pyg()._set_jittable_templates(*arguments, **keywords)

    def __prepare_scriptable__(self) -> Any:
        return self._as_pyg() if type(self) is REPLACEMENTS[self._pyg_class] else self
