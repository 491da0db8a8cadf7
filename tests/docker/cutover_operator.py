"""An operator at the TUI, who runs what a step shows and nothing else."""

from asyncio import to_thread

from tests.docker.ledger import run_step_command


class Operator:
    def __init__(self, ui, project):
        self.ui, self.project = ui, project
        self.output = []
        """Every command that was run, and all that it printed."""

    @property
    def tracker(self):
        return self.ui.app.screen.tracker

    async def wait_for_step(self, step_id):
        await self.ui.wait_until(lambda: self.tracker.step.id == step_id, f"the step {step_id}")

    async def run_commands(self, *labels):
        """Runs the command whose label starts with each of `labels`, once it is shown."""
        for label in labels:

            def find_commands(label=label):
                return [
                    command
                    for command in self.ui.app.screen.list_commands()
                    if command.label.startswith(label)
                ]

            await self.ui.wait_until(find_commands, f"a command labelled {label!r}")
            (command,) = find_commands()
            step = (self.tracker.procedure.id, self.tracker.step.id)
            result = await to_thread(
                run_step_command, self.project, *step, command.label, command.text
            )
            self.output += [command.text, result.stdout, result.stderr]
            await self.refresh()

    async def refresh(self):
        """Presses `r`, and waits for a sample and a frame that are newer than the key press."""
        poller = self.ui.app.session.poller
        for _ in range(2):  # The first poll may have begun before the key.
            earlier = poller.samples[-1:]
            await self.ui.press("r")
            await self.ui.wait_until(
                lambda earlier=earlier: poller.samples[-1:] not in ((), earlier)
            )
        await self.ui.wait_for_jobs()

    async def finish_step(self, step_id, *, unknown=False):
        """Confirms every claim, and marks the step done once no check fails."""
        await self.wait_for_step(step_id)
        tracker, step = self.tracker, self.tracker.step
        await self.ui.press(*(str(number) for number, _ in enumerate(step.confirm, 1)))
        await self.ui.wait_for_text(
            "cannot be seen" if unknown else "Nothing stands in the way", timeout=90
        )
        await self.ui.press("d", *(["enter"] if unknown else []))
        assert tracker.get_entry(step).state == "done", "\n".join(self.ui.lines)

    async def skip_step(self, step_id, reason):
        await self.wait_for_step(step_id)
        await self.ui.press("s")
        await self.ui.type(reason)
        await self.ui.press("enter")
