"""The TARGET of a command, as given on the command line.

Each field declares its flag. The parser's arguments, the keys of advisor.toml and the arguments
without passwords are all derived from those declarations.
"""

# ruff: noqa: RUF009 (`_declare_flag` and `_declare_list` return dataclass fields)

from dataclasses import dataclass, field, fields
from datetime import datetime
from pathlib import Path
from typing import Any, Literal, NamedTuple


class Flag(NamedTuple):
    option: str
    value_type: Literal["URL", "FILE", "PATH", "NAME", "HOST", "TIME"] | None
    """Also its metavar. None for a flag that takes no value. A URL may hold a password."""
    help: str
    category: Literal["server", "deployment", "recording", "profile"] = "server"
    is_repeatable: bool = False

    @property
    def is_path(self) -> bool:
        return self.value_type in ("FILE", "PATH")

    @property
    def sort_key(self) -> tuple[bool, bool]:
        """The profile's flags come first, and flags that take no value last."""
        return self.category != "profile", self.value_type is None

    @property
    def default(self) -> object:
        if self.is_repeatable:
            return ()
        return None if self.value_type else False


def _declare_flag(flag: Flag) -> Any:
    return field(default=flag.default, repr=flag.value_type != "URL", metadata={"flag": flag})


def _declare_list(flag: Flag) -> Any:
    return _declare_flag(flag._replace(is_repeatable=True))


@dataclass(frozen=True, slots=True, kw_only=True)
class TargetOptions:
    redis: str | None = _declare_flag(
        Flag("--redis", "URL", "redis://[user@]host[:port][/db][?prefix=bull], or rediss://")
    )
    postgres: str | None = _declare_flag(
        Flag("--postgres", "URL", "postgres://user@host[:port]/database")
    )
    sqlite: Path | None = _declare_flag(Flag("--sqlite", "FILE", "n8n's database.sqlite"))
    n8n: str | None = _declare_flag(Flag("--n8n", "URL", "the main process"))
    workers: tuple[str, ...] = _declare_list(Flag("--worker", "URL", "a worker's health port"))
    webhooks: tuple[str, ...] = _declare_list(Flag("--webhook", "URL", "a webhook processor"))
    from_paths: tuple[Path, ...] = _declare_list(
        Flag("--from", "PATH", "an .env, Compose or Kubernetes file, or its folder", "deployment")
    )
    docker: bool = _declare_flag(
        Flag("--docker", None, "find the stack among Docker's containers", "deployment")
    )
    env_files: tuple[Path, ...] = _declare_list(
        Flag("--env-file", "FILE", "what `docker compose --env-file` is given", "deployment")
    )
    project: str | None = _declare_flag(
        Flag("--project", "NAME", "what `docker compose -p` is given", "deployment")
    )
    replay: Path | None = _declare_flag(
        Flag("--replay", "FILE", "a recording made by `watch`", "recording")
    )
    at: datetime | None = _declare_flag(
        Flag(
            "--at",
            "TIME",
            "the moment of the recording, in UTC unless it has an offset",
            "recording",
        )
    )
    stack: str | None = _declare_flag(
        Flag("--stack", "NAME", "a stack named in advisor.toml", "profile")
    )
    profile: Path | None = _declare_flag(
        Flag("--profile", "FILE", "where stacks are named (./advisor.toml)", "profile")
    )

    @property
    def is_empty(self) -> bool:
        return self == TargetOptions()

    @property
    def has_stack_address(self) -> bool:
        """Whether it selects running or recorded servers, rather than only files."""
        servers = (getattr(self, name) for name, flag in FLAGS.items() if flag.category == "server")
        return any((*servers, self.docker, self.replay, self.stack))

    @property
    def has_live_flag(self) -> bool:
        return any(getattr(self, name) for name in LIVE_FLAGS)

    @property
    def profile_path(self) -> Path:
        return self.profile or Path("advisor.toml")

    @property
    def has_profile(self) -> bool:
        return self.profile is not None or self.profile_path.exists()

    def to_args(self) -> tuple[str, ...]:
        """The arguments that select this target, without passwords and without `--at`."""
        from advisor.models.safe_urls import sanitize_url

        args: list[str] = []
        for name, flag in sorted(FLAGS.items(), key=lambda item: item[1].sort_key):
            if not (value := getattr(self, name)) or name == "at":
                continue
            if flag.value_type is None:
                args.append(flag.option)
                continue
            for text in map(str, value if flag.is_repeatable else [value]):
                args += [flag.option, sanitize_url(text) if flag.value_type == "URL" else text]
        return tuple(args)


FLAGS: dict[str, Flag] = {option.name: option.metadata["flag"] for option in fields(TargetOptions)}
"""By field name."""
LIVE_FLAGS = {
    name: flag for name, flag in FLAGS.items() if flag.category in ("server", "deployment")
}
"""The flags that locate a live stack. advisor.toml accepts them too."""
