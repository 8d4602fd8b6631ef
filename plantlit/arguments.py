"""Objects that remember how they were built, so that they can be saved or built again with changes."""

import inspect
from typing import Any, Self


class RemembersArguments:
    arguments: dict[str, Any]
    """The constructor's arguments by name, defaults included."""

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        self = super().__new__(cls)
        signature = inspect.signature(cls.__init__)
        bound = signature.bind_partial(self, *args, **kwargs)
        bound.apply_defaults()
        arguments: dict[str, Any] = {}
        for name, value in list(bound.arguments.items())[1:]:
            kind = signature.parameters[name].kind
            if kind is not inspect.Parameter.VAR_POSITIONAL:
                arguments |= value if kind is inspect.Parameter.VAR_KEYWORD else {name: value}
        object.__setattr__(self, "arguments", arguments)
        return self

    def rebuilt(self, **changes: Any) -> Self:
        """A new, untrained object of the same class and arguments, but for `changes`."""
        return type(self)(**self.arguments | changes)
