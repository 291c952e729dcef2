"""All that a Python task needs from `weir worker`."""

import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

KEY_GROUPS = range(
    int(os.environ["WEIR_FIRST_KEY_GROUP"]), int(os.environ["WEIR_LAST_KEY_GROUP"]) + 1
)
RESTORE = json.loads(Path(os.environ["WEIR_RESTORE"]).read_bytes())


def report(**fields: object) -> None:
    with open(os.environ["WEIR_REPORTS"], "a") as reports:
        reports.write(json.dumps(fields) + "\n")


def checkpoint_requests() -> Iterator[int]:
    with open(os.environ["WEIR_REQUESTS"]) as requests:
        for line in requests:
            yield json.loads(line)["checkpoint"]


def checkpoint(number: int, state: dict[int, Any]) -> None:
    """Answers a checkpoint with one small value for each key group."""
    report(checkpoint=number, token=json.dumps(state))


def restored() -> dict[int, Any]:
    """Those values, for the key groups that this task owns now."""
    return {
        int(group): value
        for old in RESTORE["tokens"]
        for group, value in json.loads(old["token"]).items()
        if old["first_key_group"] <= int(group) <= old["last_key_group"]
        and int(group) in KEY_GROUPS
    }


def announce() -> None:
    line = "{WEIR_VERTEX}[{WEIR_SUBTASK}] of {WEIR_PARALLELISM}".format_map(os.environ)
    line += (
        f" started as process {os.getpid()} from checkpoint {RESTORE['checkpoint']}\n"
    )
    os.write(1, line.encode())
