"""The package's exception and warning classes, and messages that name options."""

from __future__ import annotations

import re

_OPTION_PATTERN = re.compile(r"`(\w+)`")
# The API's equivalent of each flag that has no keyword of the same name.
_API_NAMES = {"no_dither": "dither=False", "extract": "extract_palette", "compare": "sizes"}


class Message(str):
    """A string that names options as API keywords. `flags` is the same text with command flags.

    Only `template` may name an option, in backticks. The `values` for its replacement fields,
    such as file names, are inserted unchanged.
    """

    flag_text: str

    def __new__(cls, template: str, *values: object) -> Message:
        api_template = _OPTION_PATTERN.sub(
            lambda match: f"`{_API_NAMES.get(match[1], match[1])}`", template
        )
        flag_template = _OPTION_PATTERN.sub(
            lambda match: "--" + match[1].replace("_", "-"), template
        )
        api_values = [
            get_message(value) if isinstance(value, Exception) else value for value in values
        ]
        flag_values = [
            value.flag_text if isinstance(value, Message) else value for value in api_values
        ]
        return _make_message(api_template.format(*api_values), flag_template.format(*flag_values))

    def __reduce__(self) -> tuple[object, tuple[str, str]]:
        return _make_message, (str(self), self.flag_text)

    def removeprefix(self, prefix: str, /) -> Message:
        return _make_message(super().removeprefix(prefix), self.flag_text.removeprefix(prefix))

    def removesuffix(self, suffix: str, /) -> Message:
        return _make_message(
            super().removesuffix(suffix), self.flag_text.removesuffix(format_with_flags(suffix))
        )


def _make_message(api_text: str, flag_text: str) -> Message:
    message = str.__new__(Message, api_text)
    message.flag_text = flag_text
    return message


def format_option(name: str) -> Message:
    """Return the option `name` as a Message, for use as a value in another Message."""
    return Message(f"`{name}`")


def get_message(error: BaseException) -> str:
    """Return the Message that `error` was raised with, or else `str(error)`."""
    argument = error.args[0] if error.args else None
    return argument if isinstance(argument, Message) else str(error)


def format_with_flags(text: str) -> str:
    return text.flag_text if isinstance(text, Message) else text


SKIP_IF_LARGER_ADVICE = Message(", or keep the original with `skip_if_larger`")


class QuantizeError(Exception):
    """Base of all the package's errors. The message is one line, suitable for end users."""


class OptionError(QuantizeError, ValueError):
    """An option is out of range, or conflicts with another."""


class InputError(QuantizeError, ValueError):
    """An input is missing, corrupt, too large or in an unsupported format."""


class OutputError(QuantizeError):
    """The output format cannot store the result, or the file cannot be written."""


class TargetError(QuantizeError):
    """A quality or size target is unreachable. The message gives the best value reached."""


class QuantizeWarning(UserWarning):
    """Processing continued, but part of the input, such as a corrupt color profile, was ignored."""


def build_conflict_error(first: str, second: str) -> OptionError:
    return OptionError(
        Message("{} and {} cannot be used together", format_option(first), format_option(second))
    )


def build_missing_extra_error(feature: str, extra: str, package: str) -> InputError:
    return InputError(
        f"{feature} needs the {extra} extra: install quantize-image[{extra}], "
        f"or run: pip install {package}"
    )
