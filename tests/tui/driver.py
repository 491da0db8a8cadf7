"""Drives the real app with key presses, and reads the rendered screen."""

import asyncio
import time
from contextlib import asynccontextmanager

from textual import events
from textual.keys import key_to_character

from advisor.actions.launch_options import LaunchOptions
from advisor.cli.arguments import parse_target
from advisor.cli.main import build_parser
from advisor.tui.app import AdvisorApp


class Driver:
    def __init__(self, pilot):
        self.pilot, self.app = pilot, pilot.app

    @property
    def record(self):
        return self.app.session.file.record

    @property
    def lines(self):
        """The rendered lines, dialogs and notifications included."""
        strips = self.app.screen._compositor.render_strips()
        return [strip.text.rstrip() for strip in strips]

    @property
    def text(self):
        """The screen as one line, so that wrapping does not matter."""
        toasts = [toast.message for toast in self.app._notifications]
        return " ".join(" ".join([*self.lines, *toasts]).replace("│", " ").split())

    async def press(self, *keys):
        for key in keys:
            await self.pilot.press(key)
            await self.wait_for_jobs()

    async def type(self, text):
        await self.pilot.press(*text)
        await self.wait_for_jobs()

    async def send_burst(self, *keys):
        """Sends `keys` with no pause, as a slow link delivers them, and waits for their jobs."""
        self.send(*keys)
        await self.wait_for_jobs()

    def send(self, *keys):
        """Posts the keys with no pause between them, and does not wait."""
        for key in keys:
            self.app.post_message(events.Key(key, key_to_character(key)))

    async def type_slowly(self, *keys):
        """Sends each key only after the previous key's jobs have finished."""
        await self.wait_until_idle()
        for key in keys:
            self.send(key)
            await self.wait_until_idle()

    async def wait_until_idle(self):
        """Like `wait_for_jobs`, and also waits for the poller's loads and the palette's search."""

        def is_idle():
            is_searching = any(worker.node is not self.app for worker in self.app.workers)
            return not (self._is_busy() or self.app.session.poller.progress or is_searching)

        # Pending messages can start more work, so the app must be idle on both sides of a pause.
        while True:
            await self.wait_until(is_idle, "jobs to finish")
            await self.pilot.pause(0)
            if is_idle():
                return

    async def navigate_to(self, screen_id):
        self.app.open_screen(screen_id)
        await self.wait_for_jobs()

    async def wait_for_jobs(self):
        """Waits until the input queue is empty and the results of all jobs are shown."""
        await self.pilot.pause()
        await self.wait_until(lambda: not self._is_busy(), "jobs to finish")
        await self.pilot.pause()

    async def wait_for_text(self, *texts, timeout=30):
        await self.wait_until(lambda: all(text in self.text for text in texts), texts, timeout)

    async def wait_until(self, condition, description="a condition", timeout=30):
        deadline = time.monotonic() + timeout
        while not condition():
            if self.app._exception:
                raise self.app._exception
            if time.monotonic() > deadline:
                raise AssertionError(
                    "\n".join([f"timed out waiting for {description}:", *self.lines])
                )
            await asyncio.sleep(0.02)

    def _is_busy(self):
        owners = [self.app, *self.app.screen_stack]
        runners = [owner.job_runner for owner in owners if hasattr(owner, "job_runner")]
        return self.app.input_queue.is_busy or any(runner.is_busy for runner in runners)


@asynccontextmanager
async def run_app(*argv, screen_id=None, size=(80, 24), launch=None):
    """`async with run_app("--postgres", url, screen_id="sizing") as ui:`"""
    args = build_parser([]).parse_args([str(arg) for arg in argv])
    checklists = tuple(args.checklist or ())
    app = AdvisorApp(
        launch
        or LaunchOptions(
            parse_target(args), args.record, checklists, screen_id, staging_name=args.staging
        )
    )
    async with app.run_test(size=size, notifications=True) as pilot:
        ui = Driver(pilot)
        await ui.wait_until(
            lambda: app.return_value or (app.session and app.session.poller.samples)
        )
        if app.return_value:
            raise app.return_value
        await ui.wait_for_jobs()
        yield ui
