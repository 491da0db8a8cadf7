"""The context of a deployment rule: the install to inspect, and the results that it adds."""

from collections.abc import Callable
from dataclasses import dataclass

from advisor.analysis.engine.finding import Finding, Severity
from advisor.analysis.engine.inconclusive import InconclusiveError
from advisor.analysis.engine.registry import RuleFamily
from advisor.analysis.engine.rule import Rule
from advisor.analysis.install import Install, get_integer_option
from advisor.models.deployment import N8nService, Origin, Server, Service
from advisor.models.safe_values import MASK
from advisor.models.settings import SettingValue, is_supported
from advisor.models.unavailable import Unavailable

type _Function = Callable[[RuleContext], None]
type _Location = Origin | str | tuple[str, ...]
"""An origin, a key of `Service.lines`, a server option, or settings (the first one set counts)."""

_LINE_KEYS = ("image", "command", "replicas", "grace", "memory", "ports")


@dataclass(frozen=True, slots=True)
class WithheldValue:
    """A value that is compared by its `group` and never shown."""

    group: int

    def __str__(self) -> str:
        return MASK


class RuleContext:
    def __init__(self, rule: Rule[[RuleContext], None], install: Install) -> None:
        self.rule, self.install = rule, install
        self.deployment, self.platform = install.deployment, install.deployment.platform
        self.main = install.first
        """The reference for comparisons. It has another role if the files hold no main."""
        self.findings: list[Finding] = []
        self.inconclusive: list[InconclusiveError] = []

    def add_finding(
        self, service: Service, at: _Location, message: str, fix: str, level: Severity | None = None
    ) -> None:
        """`message` omits the service's name, so that reports can merge findings on one line."""
        origin, severity = _resolve_location(service, at), level or self.rule.severity
        self.findings.append(
            Finding(message, fix, severity, self.rule.id, service.name, origin.file, origin.line)
        )

    def add_inconclusive(self, service: Service, reason: str) -> None:
        file, name = service.origin.file, service.name
        error = InconclusiveError(reason, rule=self.rule.id, file=file, subject=name)
        self.inconclusive.append(error)

    def get_value(self, process: N8nService, name: str) -> SettingValue | None:
        """If the value is unavailable, adds an inconclusive result and returns None."""
        value = process.get_value(name)
        if isinstance(value, Unavailable):
            self.add_inconclusive(process, value.detail)
            return None
        return value

    def get_comparable(self, process: N8nService, name: str) -> SettingValue | WithheldValue | None:
        """As `get_value`, but a value that does not parse as its type can still be compared."""
        setting = process.settings.get(name)
        if setting and setting.mismatch and is_supported(name, process.release):
            return WithheldValue(setting.group)
        return self.get_value(process, name)

    def get_number(self, process: N8nService, name: str) -> float | None:
        value = self.get_value(process, name)
        return value if isinstance(value, int | float) else None

    def get_option(self, server: Server, name: str, default: str) -> str | None:
        setting = server.options.get(name)
        if reason := setting.unresolved if setting else server.unread:
            self.add_inconclusive(server, reason)
            return None
        return default if setting is None else (setting.text or "").lower()

    def get_int_option(self, server: Server, name: str, default: int) -> int | None:
        is_known = self.get_option(server, name, "") is not None
        return get_integer_option(server, name, default) if is_known else None


DEPLOYMENT_RULES = RuleFamily[[RuleContext], None]("deployment")


def rule(rule_id: str, severity: Severity, summary: str) -> Callable[[_Function], _Function]:
    return DEPLOYMENT_RULES.register(rule_id, summary, severity=severity)


def format_copy_fix(name: str, value: SettingValue | WithheldValue, owner: Service) -> str:
    """The fix that copies `owner`'s `value` of the setting `name` to another process."""
    if isinstance(value, WithheldValue):
        return f"Give it {owner.name}'s {name}."
    return f"{name}={value}"


def _resolve_location(service: Service, at: _Location) -> Origin:
    if isinstance(at, Origin):
        return at
    if isinstance(service, N8nService) and at not in _LINE_KEYS:
        return service.locate_setting(*(at if isinstance(at, tuple) else [at]))
    if isinstance(service, Server) and at not in _LINE_KEYS:
        option = service.options.get(str(at))
        return option.origin if option else service.locate_key("command")
    return service.locate_key(str(at))
