"""The library's errors and warnings, as Python's."""

import inspect
import re
import warnings

from . import _core


class Error(RuntimeError):
    """Any failure that manyfit reports."""

    __module__ = "manyfit"


class InputError(Error, ValueError):
    """A file, table or option that the caller has to change."""

    __module__ = "manyfit"


class Notice(UserWarning):
    """Something that manyfit decided or saw, such as a column that it left out or a member that diverged."""

    __module__ = "manyfit"


_CHOICES = {option.name: option.choices for option in _core.describe_options()}
_CHOICES |= {"interval": [], "devices": ["auto", "cpu", "cuda"]}
_SWITCHES = {option.name for option in _core.describe_options() if option.type is _core.OptionType.flag}
_FLAG = re.compile(r"(?<![\w'-])(?:--(?P<name>[a-z][a-z0-9-]*)|-n\b)(?: (?P<value>[\w:=/.-]*\w))?")
_READING_FLAG = re.compile(r"--((no-)?header|skip-rows|encoding|delimiter|decimal|date-order)\b")


def in_python_terms(message: str) -> str:
    """The library names options as flags. `--batch-size 32` becomes `batch_size=32`."""

    def as_keyword(flag: re.Match[str]) -> str:
        name, value = (flag["name"] or "members").replace("-", "_"), flag["value"]
        if name not in _CHOICES:
            return flag[0]
        if name in _SWITCHES:
            return f"{name}=True {value or ''}".rstrip()
        if value is None:
            return name
        if value[0].isdigit():
            return f"{name}={value}"
        if value in _CHOICES[name] or value == "none":
            return f"{name}={value!r}"
        if name == "vary" and "=" in value:
            return "vary={{{!r}: {!r}}}".format(*value.split("=", 1))
        return f"{name} {value}"

    # Python has no flags for reading files.
    message = message.replace(" If its first row holds names, give --header.", "")
    message = re.sub(r" If the [a-z ]+ further down, --skip-rows passes over the lines above \w+\.", "", message)
    if _READING_FLAG.search(message):
        message += " Only the command has such flags: in Python, read and parse the table with pandas."
    message = re.sub(r"give --missing .+? if it marks", "make it NaN if it marks", message)
    message = re.sub(r"(give|with) --task classification", r"\g<0>, or use EnsembleClassifier", message)
    message = message.replace("With --data,", "With the training table, as in merge(models, X, y),")
    message = message.replace("--per-member gives", "predict_details(X, per_member=True) gives")
    message = re.sub(r"^--data\b", "X", message)
    message = message.replace("; in C++, name that file as model_file", ", with model.save(path)")
    return _FLAG.sub(as_keyword, message)


def notify(message: str) -> None:
    """Warns at the user's own line."""
    level, frame = 1, inspect.currentframe()
    while frame and frame.f_globals.get("__package__") == __package__:
        level, frame = level + 1, frame.f_back
    warnings.warn(in_python_terms(message), Notice, stacklevel=level)
