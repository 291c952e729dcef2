"""A worker written from worker.proto and docs/worker-protocol.md, with no other part of Weir.

Its tasks are not processes. Each counts up to the number in its command, ten a second, or raises
an error if that is no number. They advance only in the loop that checks the lease, so none can
outlive it and no watchdog is needed.

    python -m grpc_tools.protoc -I proto --python_out=OUT weir/v1/worker.proto
    PYTHONPATH=OUT WEIR_TOKEN=... python worker.py HOST:PORT
"""

import importlib
import os
import queue
import random
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import grpc

# Generated when it is run, so its types are unknown here.
pb = importlib.import_module("weir.v1.worker_pb2")

SLOTS = 4
STEP_S = 0.1
SILENCE_S = 2.0
# How many unanswered heartbeats are remembered.
UNANSWERED = 4096

Key = tuple[str, str, int, int]


class Stream:
    """One call of Attach."""

    def __init__(self, address: str, inbox: queue.Queue[Any]) -> None:
        self.outbox = queue.Queue[Any]()
        self.channel = grpc.insecure_channel(address)
        attach = self.channel.stream_stream(
            "/weir.v1.WorkerService/Attach",
            request_serializer=pb.AttachRequest.SerializeToString,
            response_deserializer=pb.AttachResponse.FromString,
        )
        bearer = ("authorization", f"Bearer {os.environ['WEIR_TOKEN']}")
        responses = attach(iter(self.outbox.get, None), metadata=(bearer,))
        threading.Thread(
            target=self.receive, args=(responses, inbox), daemon=True
        ).start()

    @staticmethod
    def receive(responses: Iterator[Any], inbox: queue.Queue[Any]) -> None:
        with suppress(grpc.RpcError):
            for response in responses:
                inbox.put(response)

    def close(self) -> None:
        self.outbox.put(None)
        self.channel.close()


class Tasks:
    def __init__(self) -> None:
        self.reports: dict[Key, Any] = {}
        # For each running attempt, how far it has counted and its command.
        self.running: dict[Key, tuple[int, list[str]]] = {}
        self.epochs: dict[str, int] = {}
        self.highest: dict[tuple[str, str, int], int] = {}
        self.has_news = False

    def set_state(self, key: Key, state: int) -> None:
        task = pb.TaskAttempt(vertex=key[1], subtask=key[2], attempt=key[3])
        self.reports.setdefault(key, pb.TaskReport(job=key[0], task=task)).state = state
        self.highest[key[:3]] = max(key[3], self.highest.get(key[:3], 0))
        if state != pb.TASK_STATE_RUNNING:
            self.running.pop(key, None)
        self.has_news = True

    def obey(self, commands: Any, has_lease: bool) -> None:
        if commands.epoch < self.epochs.get(commands.job, 0):
            return
        self.epochs[commands.job] = commands.epoch

        def key_of(task: Any) -> Key:
            return (commands.job, task.vertex, task.subtask, task.attempt)

        for key in map(key_of, commands.acknowledge):
            if key not in self.running:
                self.reports.pop(key, None)
        for key in (key_of(cancel.task) for cancel in commands.cancel):
            if key in self.running or key not in self.reports:
                self.set_state(key, pb.TASK_STATE_CANCELLED)
        for deploy in commands.deploy:
            key = key_of(deploy.task)
            is_new = key[3] > self.highest.get(key[:3], 0)
            has_room = len(self.running) < SLOTS and all(
                it[:3] != key[:3] for it in self.running
            )
            if is_new and has_room and has_lease:
                count = max(
                    (int(old.token or 0) for old in deploy.restore.tokens), default=0
                )
                print(
                    f"{key[1]}[{key[2]}] attempt {key[3]} starts at {count}", flush=True
                )
                self.running[key] = (count, list(deploy.command))
                self.set_state(key, pb.TASK_STATE_RUNNING)
        for request in commands.checkpoint:
            key = key_of(request.task)
            if (
                key in self.running
                and request.checkpoint > self.reports[key].checkpoint.checkpoint
            ):
                self.reports[key].checkpoint.checkpoint = request.checkpoint
                self.reports[key].checkpoint.token = b"%d" % self.running[key][0]
                self.has_news = True

    def step(self) -> None:
        for key, (count, command) in list(self.running.items()):
            try:
                self.running[key] = (count + 1, command)
                self.reports[key].metrics.records_in += 1
                if count + 1 >= int(command[0]):
                    self.set_state(key, pb.TASK_STATE_FINISHED)
            except ValueError as error:
                self.reports[key].failure.message = str(error)[:100]
                self.set_state(key, pb.TASK_STATE_FAILED)


def incarnation(address: str, tasks: Tasks) -> None:
    """Returns when the lease ends."""
    worker = pb.WorkerId(name="python", incarnation=random.randrange(1, 2**64))
    inbox = queue.Queue[Any]()
    stream = Stream(address, inbox)
    sent: dict[int, float] = {}
    sequence, interval_s, lease_end = 0, 0.5, None
    heard = next_heartbeat = next_step = time.monotonic()
    while True:
        response = pb.AttachResponse()
        with suppress(queue.Empty):
            response = inbox.get(timeout=STEP_S / 5)
        now = time.monotonic()
        body = response.WhichOneof("body") if response.worker == worker else None
        if body == "dismissal" or (lease_end is not None and now >= lease_end):
            stream.close()
            return
        if body == "lease" and response.lease.sequence in sent:
            lease_end = (
                sent[response.lease.sequence] + response.lease.duration_ms / 1000
            )
            sent = {
                number: at
                for number, at in sent.items()
                if number > response.lease.sequence
            }
            interval_s, heard = response.lease.heartbeat_interval_ms / 1000, now
        if body == "commands":
            tasks.obey(response.commands, has_lease=lease_end is not None)
        if now >= next_step:
            tasks.step()
            next_step = now + STEP_S
        if now > heard + interval_s + SILENCE_S:
            stream.close()
            stream, heard = Stream(address, inbox), now
        early = now < next_heartbeat
        if tasks.has_news or not early:
            sequence, tasks.has_news = sequence + 1, False
            sent[sequence] = now
            sent.pop(sequence - UNANSWERED, None)
            next_heartbeat = next_heartbeat if early else now + interval_s
            for report in tasks.reports.values():
                report.epoch = tasks.epochs[report.job]
            heartbeat = pb.WorkerHeartbeat(
                sequence=sequence,
                slots=SLOTS,
                tasks=tasks.reports.values(),
                early=early,
            )
            stream.outbox.put(pb.AttachRequest(worker=worker, heartbeat=heartbeat))


def main() -> None:
    tasks = Tasks()
    while True:
        incarnation(sys.argv[1], tasks)
        for key in list(tasks.running):
            tasks.set_state(key, pb.TASK_STATE_LEASE_EXPIRED)


main()
