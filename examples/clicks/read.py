"""Reads clicks, one subject for each key group, and hands them to the counter.

Its state is the last sequence that it has handed over from each subject.
"""

import asyncio
import json
import os
import threading
import time
from typing import NoReturn

import nats
import weir_task
from nats.aio.client import Client
from nats.errors import NoRespondersError
from nats.js import JetStreamContext
from nats.js.api import ConsumerConfig, DeliverPolicy

BATCH = 20


class Reader:
    def __init__(self, client: Client) -> None:
        self.client = client
        self.offsets = dict.fromkeys(weir_task.KEY_GROUPS, 0) | weir_task.restored()
        self.records = 0
        self.blocked_s = 0.0
        # Held from handing a batch over to moving its offset, so no checkpoint falls between.
        self.pipe = asyncio.Lock()

    async def hand_over(self, group: int, message: dict[str, object]) -> None:
        began = time.monotonic()
        while True:
            try:
                await self.client.request(
                    f"pipe.{group}", json.dumps(message).encode(), 60
                )
                break
            except NoRespondersError:  # The counter is still starting.
                await asyncio.sleep(0.1)
        self.blocked_s += time.monotonic() - began

    async def subscribe(self, group: int) -> JetStreamContext.PullSubscription:
        start = ConsumerConfig(
            deliver_policy=DeliverPolicy.BY_START_SEQUENCE,
            opt_start_seq=self.offsets[group] + 1,
            inactive_threshold=300,
        )
        return await self.client.jetstream(timeout=60).pull_subscribe(
            f"clicks.{group}", config=start
        )

    async def read(
        self, group: int, source: JetStreamContext.PullSubscription
    ) -> NoReturn:
        while True:
            try:
                batch = await source.fetch(BATCH, timeout=0.5)
            except TimeoutError:
                continue
            async with self.pipe:
                fresh = [
                    it
                    for it in batch
                    if it.metadata.sequence.stream > self.offsets[group]
                ]
                if fresh:
                    await self.hand_over(
                        group, {"clicks": [json.loads(it.data) for it in fresh]}
                    )
                    self.offsets[group] = fresh[-1].metadata.sequence.stream
                    self.records += len(fresh)
            for message in batch:
                await message.ack()

    async def take_checkpoints(self) -> NoReturn:
        loop = asyncio.get_running_loop()
        requests = asyncio.Queue[int]()

        def listen() -> None:
            for number in weir_task.checkpoint_requests():
                loop.call_soon_threadsafe(requests.put_nowait, number)

        threading.Thread(target=listen, daemon=True).start()
        while True:
            number = await requests.get()
            async with self.pipe:
                # The barrier makes the counter's token cover exactly the records that ours does.
                for group in self.offsets:
                    await self.hand_over(group, {"barrier": number})
                weir_task.checkpoint(number, self.offsets)

    async def measure(
        self, sources: list[JetStreamContext.PullSubscription]
    ) -> NoReturn:
        cpu_at_start = time.process_time()
        while True:
            states = [await source.consumer_info() for source in sources]
            weir_task.report(
                records_in=self.records,
                records_out=self.records,
                busy_ms=(time.process_time() - cpu_at_start) * 1000,
                backpressured_ms=self.blocked_s * 1000,
                backlog=sum(
                    (it.num_pending or 0) + (it.num_ack_pending or 0) for it in states
                ),
            )
            await asyncio.sleep(0.5)


async def main() -> None:
    reader = Reader(await nats.connect(os.environ["NATS_URL"]))
    sources = {group: await reader.subscribe(group) for group in weir_task.KEY_GROUPS}
    weir_task.announce()
    await asyncio.gather(
        reader.take_checkpoints(),
        reader.measure(list(sources.values())),
        *(reader.read(group, source) for group, source in sources.items()),
    )


asyncio.run(main())
