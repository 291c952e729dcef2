"""Lists Weir's jobs, and then follows its decisions.

pip install grpcio grpcio-tools
PYTHONPATH=proto WEIR_SERVER=HOST:PORT WEIR_TOKEN=... python examples/api/jobs.py
"""

import os
from typing import Any

import grpc

# Compiled from the .proto file as it is loaded, so its types are unknown here.
modules: Any = grpc.protos_and_services("weir/v1/control.proto")
messages, services = modules
token = (("authorization", f"Bearer {os.environ['WEIR_TOKEN']}"),)

# Beyond this host, use grpc.secure_channel.
with grpc.insecure_channel(os.environ["WEIR_SERVER"]) as channel:
    weir = services.ControlServiceStub(channel)
    request = messages.ListJobsRequest()
    while True:
        page = weir.ListJobs(request, metadata=token)
        for job in page.jobs:
            print(f"{job.id}: {job.reason.text}", flush=True)
        if not page.next_page_token:
            break
        request.page_token = page.next_page_token
    follow = messages.WatchEventsRequest(follow=True)
    for news in weir.WatchEvents(follow, metadata=token):
        print(news.event.job, news.event.reason.code, flush=True)
