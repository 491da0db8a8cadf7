"""Turns a container's variables and a server's options into settings that hold no secret."""

import re

from advisor.models.deployment import Setting
from advisor.models.safe_names import is_safe_name, mask_name
from advisor.models.safe_options import is_safe_option
from advisor.models.safe_values import Mismatch, classify_mismatch, is_mistyped_value, is_safe_value
from advisor.models.settings import READ_DIRECTLY, get_kind, load_specs, parse_value
from advisor.sources.deployment.container import Container, ContainerSet
from advisor.sources.deployment.paths import is_env_file
from advisor.sources.deployment.source_text import SourceText


class SettingsReader:
    """Equal values get equal group numbers, so that withheld ones can still be compared."""

    def __init__(self) -> None:
        self._groups: dict[str, int] = {}

    def read_variables(self, container: Container, source: ContainerSet) -> dict[str, Setting]:
        settings = {}
        for variable, value in container.variables.items():
            name = variable.removesuffix("_FILE")
            if variable in load_specs() or name not in load_specs() or name in READ_DIRECTLY:
                name = variable
            if name in load_specs():
                if (text := container.get_variable(name)) is not None:
                    settings[str(name)] = self._read_known(name, text)
            elif variable in source.references and is_env_file(value.origin.file):
                continue  # A .env used as `env_file` also has variables only for interpolation.
            elif is_safe_name(name):
                is_count = "CONCURRENCY" in name and re.fullmatch("[0-9]{1,4}", value)
                settings[str(name)] = self._build_setting(value, is_shown=bool(is_count))
            elif masked_name := mask_name(name):
                settings[masked_name] = Setting(value.origin)
        return settings

    def read_option(self, name: str, text: SourceText) -> Setting:
        if name in ("requirepass", "user"):
            return self._build_setting(text, is_shown=False)
        if not text.unresolved and not is_safe_option(name, text):
            reason = f"{name} has a value that the server does not accept"
            text = SourceText(text, text.origin, reason)
        return self._build_setting(text, is_shown=True)

    def _read_known(self, name: str, text: SourceText) -> Setting:
        if get_kind(name, None) != "text":
            if not (is_safe_value(name, text) or is_mistyped_value(name, text)):
                text = SourceText("…", text.origin, text.unresolved)
            return self._build_setting(text, is_shown=True)
        # Compared as n8n reads it: without its quotes.
        value = SourceText(str(parse_value(name, text, None)), text.origin, text.unresolved)
        if is_safe_value(name, value):
            return self._build_setting(value, is_shown=True)
        return self._build_setting(value, is_shown=False, mismatch=classify_mismatch(name, value))

    def _build_setting(
        self, text: SourceText, is_shown: bool, mismatch: Mismatch | None = None
    ) -> Setting:
        group = self._groups.setdefault(str(text), len(self._groups) + 1)
        if text.unresolved:
            return Setting(text.origin, None, group, text.unresolved)
        if is_shown or not text:
            return Setting(text.origin, str(text), group)
        return Setting(text.origin, None, group, mismatch=mismatch)
