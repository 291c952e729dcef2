"""Adds up clicks and their prices, and publishes the totals of each key group.

Its state is those totals, so a record that was lost or handed over twice shows in the result.
"""

import asyncio
import json
import os
import time
from collections import defaultdict
from typing import Any

import nats
import weir_task
from nats.aio.msg import Msg

# Stands for a call to another service, and limits a task to 100 clicks a second.
LOOKUP_S = 0.01


async def main() -> None:
    client = await nats.connect(os.environ["NATS_URL"])
    results = client.jetstream(timeout=60)
    totals = dict.fromkeys(weir_task.KEY_GROUPS, (0, 0)) | weir_task.restored()
    snapshots = defaultdict[int, dict[int, Any]](dict)
    inbox = asyncio.Queue[Msg]()
    for group in totals:
        await client.subscribe(f"pipe.{group}", cb=inbox.put)
    weir_task.announce()

    records, busy_s = 0, 0.0
    while True:
        weir_task.report(records_in=records, busy_ms=busy_s * 1000)
        try:
            message = await asyncio.wait_for(inbox.get(), 0.5)
        except TimeoutError:
            continue
        group, body = (
            int(message.subject.removeprefix("pipe.")),
            json.loads(message.data),
        )
        if number := body.get("barrier"):
            snapshots[number][group] = totals[group]
            if len(snapshots[number]) == len(totals):
                weir_task.checkpoint(number, snapshots.pop(number))
        else:
            began, clicks = time.monotonic(), body["clicks"]
            await asyncio.sleep(LOOKUP_S * len(clicks))
            count, cents = totals[group]
            totals[group] = (
                count + len(clicks),
                cents + sum(it["cents"] for it in clicks),
            )
            await results.publish(f"totals.{group}", json.dumps(totals[group]).encode())
            records += len(clicks)
            busy_s += time.monotonic() - began
        await message.respond(b"")


asyncio.run(main())
