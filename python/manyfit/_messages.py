"""The library's errors and warnings, as Python's."""

import inspect
import shlex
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


_SWITCHES = {option.name for option in _core.describe_options() if option.type is _core.OptionType.flag}
_OF_FILES = {
    "header",
    "header_rows",
    "skip_rows",
    "encoding",
    "delimiter",
    "decimal",
    "date_order",
    "labels",
    "missing",
}
_ELSEWHERE = {
    "data": "X",
    "labels": "y",
    "per_member": "predict_details(X, per_member=True)",
    "task=classification": "task='classification', or use EnsembleClassifier",
}
_ONLY_FOR_FILES = (
    " If its first row holds names, give \2header=true\3.",
    " If the names stand further down, \2skip_rows\3 passes over the lines above them.",
    " If the table starts further down, \2skip_rows\3 passes over the lines above it.",
)


def _keyword(setting: str) -> str:
    name, _, value = setting.partition("=")
    if setting in _ELSEWHERE:
        return _ELSEWHERE[setting]
    if name in _OF_FILES:
        return _core.as_flag(name, value)
    if not value:
        return f"{name}=True" if name in _SWITCHES else name
    if name == "vary":
        return "vary={{{!r}: {!r}}}".format(*value.partition("=")[::2])
    if value[0] == "'":
        return f"{name}={shlex.split(value)[0]!r}"
    return f"{name}={value!r}" if value[0].isalpha() else setting


def in_python_terms(message: str) -> str:
    """The library marks each setting that a message means, between \\2 and \\3. Here it becomes a keyword."""
    for advice in _ONLY_FOR_FILES:
        message = message.replace(advice, "")
    message = message.replace("With \2data\3,", "With the training table, as in merge(models, X, y),")
    text, *pieces = message.replace(", and give that file as \2model_file\3", ", with model.save(path)").split("\2")
    needs_command = False
    for piece in pieces:
        setting, _, rest = piece.partition("\3")
        if setting.startswith("missing") and rest.startswith(" if it marks"):
            rest = rest.replace("missing value, ", "missing value; or give ", 1)
            text = f"{text.removesuffix('give ')}make it NaN in the array or data frame{rest}"
        else:
            text += _keyword(setting) + rest
            needs_command |= setting.partition("=")[0] in _OF_FILES and setting not in _ELSEWHERE
    return text + " Only the command has such flags: in Python, read and parse the table with pandas." * needs_command


def notify(message: str) -> None:
    """Warns at the user's own line."""
    level, frame = 1, inspect.currentframe()
    while frame and (frame.f_globals.get("__package__") or "").partition(".")[0] == __package__:
        level, frame = level + 1, frame.f_back
    warnings.warn(in_python_terms(message), Notice, stacklevel=level)
