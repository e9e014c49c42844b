"""Checks a call's arguments against the schema that the server gave. That schema is not trusted."""

import functools
from typing import Any

import jsonschema
import referencing

from modelnb.tools.signatures import parameters_of
from modelnb.tools.tool import Arguments, ToolError

_MAY_ADD_NAMES = ("additionalProperties", "patternProperties", "$ref", "allOf", "anyOf", "oneOf", "if")


class Checker:
    def __init__(self, schema: dict[str, Any]) -> None:
        self._schema = schema
        self._properties = parameters_of(schema)

    def __call__(self, arguments: Arguments) -> Arguments:
        if faults := self._unknown(arguments) + self._faults(arguments):
            raise ToolError("; ".join(faults[:5]))
        defaults = {
            name: each["default"]
            for name, each in self._properties.items()
            if isinstance(each, dict) and "default" in each and name not in arguments
        }
        # A default need not fit its own schema.
        return dict(arguments) if self._faults(arguments | defaults) else arguments | defaults

    def _unknown(self, arguments: Arguments) -> list[str]:
        """Name the unknown arguments. Most schemas allow any by omission, and their servers would ignore a typo."""
        if "properties" not in self._schema or any(key in self._schema for key in _MAY_ADD_NAMES):
            return []
        known = ", ".join(self._properties)[:500] or "none"
        return [
            f"{name[:80]}: no such argument (it takes: {known})" for name in arguments if name not in self._properties
        ]

    def _faults(self, arguments: Arguments) -> list[str]:
        try:
            errors = list(self._validator.iter_errors(arguments))
        except Exception as error:
            # A broken schema is met with whatever the code that walks it happens to raise.
            raise ToolError(
                f"The server's schema for this tool is invalid, or refers to another document ({type(error).__name__})."
                " Use another tool, or update the server."
            ) from None
        return [f"{'.'.join(map(str, each.path))[:80] or 'arguments'}: {each.message[-300:]}" for each in errors]

    @functools.cached_property
    def _validator(self) -> Any:
        kind = jsonschema.validators.validator_for(self._schema, default=jsonschema.Draft202012Validator)
        # An empty registry retrieves nothing.
        return kind(self._schema, registry=referencing.Registry())
