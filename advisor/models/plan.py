"""The planned fleet, as stored in a record."""

from pydantic import Field

from advisor.models.base import Fact


class Plan(Fact):
    workers: int = Field(ge=0)
    concurrency: int = Field(ge=1)
    pool_size: int = Field(default=2, ge=1)
    mains: int = Field(default=1, ge=1)
    webhook_processors: int = Field(default=0, ge=0)

    @property
    def slots(self) -> int:
        return self.workers * self.concurrency

    @property
    def processes(self) -> int:
        return self.mains + self.workers + self.webhook_processors
