"""Runs the clicks job under changing load, kills a task, and checks the result.

usage: demo.py WEIR NATS_SERVER    (Python 3.15)
"""

import asyncio
import json
import os
import random
import re
import signal
import sys
import tempfile
import time
from asyncio.subprocess import DEVNULL, PIPE, Process
from collections.abc import Callable
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

import nats
from nats.js import JetStreamContext

KEY_GROUPS = 12
PATIENCE_S = 180
STARTED = re.compile(r"(\S+) of (\d+) started as process (\d+) from checkpoint (\d+)")


@dataclass
class Start:
    task: str
    parallelism: int
    pid: int
    checkpoint: int


def say(text: str) -> None:
    print(f"\n== {text}", flush=True)


async def until(what: str, condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + PATIENCE_S
    while not condition():
        if time.monotonic() > deadline:
            raise RuntimeError(f"gave up waiting until {what}")
        await asyncio.sleep(0.1)


class Demo:
    def __init__(self, stack: AsyncExitStack) -> None:
        self.stack = stack
        self.starts: list[Start] = []
        self.rate = 0
        self.sent = dict.fromkeys(range(KEY_GROUPS), (0, 0))
        self.counted: dict[int, tuple[int, ...]] = {}

    async def spawn(self, *command: str, stdout: int | None = None) -> Process:
        process = await asyncio.create_subprocess_exec(*command, stdout=stdout)

        async def stop() -> None:
            with suppress(ProcessLookupError):
                process.terminate()
            await process.wait()

        self.stack.push_async_callback(stop)
        return process

    async def follow(self, worker: Process) -> None:
        assert worker.stdout
        async for line in worker.stdout:
            print("  ", line.decode(), end="", flush=True)
            if found := STARTED.match(line.decode()):
                self.starts.append(Start(found[1], *map(int, found.groups()[1:])))

    async def publish(self, stream: JetStreamContext) -> NoReturn:
        owed, last, serial = 0.0, time.monotonic(), 0
        while True:
            await asyncio.sleep(0.05)
            now = time.monotonic()
            owed, last = owed + self.rate * (now - last), now
            acknowledgements = []
            while owed >= 1:
                owed, serial = owed - 1, serial + 1
                group, cents = serial % KEY_GROUPS, random.randrange(1, 1_000_000)
                self.sent[group] = (
                    self.sent[group][0] + 1,
                    self.sent[group][1] + cents,
                )
                click = json.dumps({"cents": cents}).encode()
                acknowledgements.append(
                    stream.publish(f"clicks.{group}", click, timeout=60)
                )
            await asyncio.gather(*acknowledgements)

    async def watch_totals(self, stream: JetStreamContext) -> None:
        totals = await stream.subscribe("totals.*", ordered_consumer=True)
        async for message in totals.messages:
            group = int(message.subject.removeprefix("totals."))
            self.counted[group] = tuple(json.loads(message.data))

    def parallelism(self) -> int:
        return self.starts[-1].parallelism

    async def play(self, weir: str) -> None:
        say("100 clicks a second, for two readers and two counters")
        self.rate = 100
        job = str(Path(__file__).with_name("job.yaml"))
        # Advice only at first, so that every restart below is the kill's doing.
        await run(weir, "submit", job)
        await run(
            weir, "config", "set", "clicks", "job.autoscaler.scaling.enabled=false"
        )
        await self.spawn(weir, "events", "--follow")
        await until("all tasks run", lambda: len(self.starts) == 4)
        await until("clicks are counted", lambda: self.counted.get(0, (0,))[0] >= 50)

        say("Killing count[0]")
        os.kill(
            next(it.pid for it in self.starts if it.task == "count[0]"), signal.SIGKILL
        )
        await until("its region is back", lambda: len(self.starts) >= 6)
        so_far = self.sent[0][0]
        await until("it counts again", lambda: self.counted[0][0] > so_far)
        say("Restarted: " + ", ".join(sorted(it.task for it in self.starts[4:])))

        say("280 clicks a second")
        self.rate = 280
        await run(
            weir, "config", "set", "clicks", "job.autoscaler.scaling.enabled=true"
        )
        await until("the job grows", lambda: self.parallelism() > 2)
        largest = self.parallelism()
        say(f"Grew to {largest} from checkpoint {self.starts[-1].checkpoint}")

        say("40 clicks a second")
        self.rate = 40
        await until("the job shrinks", lambda: self.parallelism() < largest)
        say(
            f"Shrank to {self.parallelism()} from checkpoint {self.starts[-1].checkpoint}"
        )

        so_far = self.sent[0][0]
        await until("the new tasks count", lambda: self.counted[0][0] > so_far)
        self.rate = 0
        await until("the totals match what was sent", lambda: self.counted == self.sent)
        clicks, cents = map(sum, zip(*self.sent.values(), strict=True))
        say(f"Every record is accounted for: {clicks} clicks worth {cents} cents")
        await run(weir, "cancel", "clicks")


async def run(*command: str) -> None:
    process = await asyncio.create_subprocess_exec(*command, stdout=DEVNULL)
    if await process.wait():
        raise RuntimeError(f"{command} failed")


async def main(weir: str, nats_server: str) -> None:
    async with AsyncExitStack() as stack:
        demo = Demo(stack)
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        store = ["-js", "-sd", str(folder), "-l", str(folder / "nats.log")]
        anywhere = ["-a", "127.0.0.1", "-p", "-1", "--ports_file_dir", str(folder)]
        await demo.spawn(nats_server, *store, *anywhere)
        await until(
            "NATS listens", lambda: any(it.read_text() for it in folder.glob("*.ports"))
        )
        url = json.loads(next(folder.glob("*.ports")).read_text())["nats"][0]
        for variable in ["WEIR_SERVER", "WEIR_TOKEN"]:
            os.environ.pop(variable, None)
        os.environ |= {
            "NATS_URL": url,
            # `weir events` tells the story.
            "WEIR_LOG": "error",
            "WEIR_DATA_DIR": str(folder / "weir"),
            # The tasks' `python3` is this one, which has the NATS client.
            "PATH": str(Path(sys.executable).parent) + os.pathsep + os.environ["PATH"],
        }
        client = await nats.connect(url)
        stream = client.jetstream(timeout=60)
        await stream.add_stream(name="CLICKS", subjects=["clicks.*"])
        await stream.add_stream(
            name="TOTALS", subjects=["totals.*"], max_msgs_per_subject=1
        )

        listen = ["--grpc", "127.0.0.1:0", "--http", "127.0.0.1:0"]
        await demo.spawn(
            weir, "up", "--nats", url, *listen, "--set", "weir.poll-interval=1s"
        )
        await until("Weir is up", (folder / "weir" / "address").exists)
        workers = [
            await demo.spawn(
                weir, "worker", "--slots", "4", "--name", name, stdout=PIPE
            )
            for name in ["left", "right"]
        ]
        stack.push_async_callback(client.close)
        async with asyncio.TaskGroup() as group:
            background = [demo.publish(stream), demo.watch_totals(stream)]
            for work in [*background, *map(demo.follow, workers)]:
                group.create_task(work)
            await demo.play(weir)
            group.cancel()


with suppress(KeyboardInterrupt):
    asyncio.run(main(*sys.argv[1:]))
