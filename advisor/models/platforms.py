"""A deployment's platform, independent of whether it was read from running containers."""

from typing import Literal

type DeploymentKind = Literal["compose", "kubernetes", "env", "docker"]
"""The reader that produced a deployment. Recordings and `check`'s JSON hold it."""

type PlatformName = Literal["docker", "kubernetes", "host"]

_PLATFORMS: dict[DeploymentKind, PlatformName] = {
    "compose": "docker",
    "docker": "docker",
    "kubernetes": "kubernetes",
    "env": "host",
}
_LIVE_KINDS: tuple[DeploymentKind, ...] = ("docker",)


class PlatformMixin:
    __slots__ = ()
    kind: DeploymentKind

    @property
    def platform(self) -> PlatformName:
        return _PLATFORMS[self.kind]

    @property
    def is_live(self) -> bool:
        """Whether it describes what runs, not what is configured."""
        return self.kind in _LIVE_KINDS

    @property
    def is_compose_files(self) -> bool:
        return self.platform == "docker" and not self.is_live

    @property
    def is_live_docker(self) -> bool:
        return self.platform == "docker" and self.is_live
