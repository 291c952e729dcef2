// A stand-in for Flink's JobManager, for what a real one cannot give here: a thousand jobs, and
// each kind of trouble at once. Its jobs run at a steady rate.

import { createHash } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";

const hex = (number) => createHash("sha256").update(String(number)).digest("hex").slice(0, 32);

/** A vertex takes `capacity` records a second with each subtask. `from` lists its inputs. */
const CHAIN = [
  { name: "Source: events", parallelism: 2, capacity: 2000 },
  { name: "enrich", parallelism: 2, capacity: 700, from: [0] },
  { name: "Sink: archive", parallelism: 2, capacity: 1500, from: [1], ship: "FORWARD" },
];

class Job {
  state = "RUNNING";
  started = Date.now();

  constructor(id, { name, rate = 1000, backlog = 0, vertices = CHAIN, adaptive = true }) {
    Object.assign(this, { id, name, rate, backlog, adaptive });
    this.vertices = vertices.map((vertex, at) => ({ ...vertex, id: hex(at + 1) }));
    this.#startTasks();
  }

  #startTasks() {
    this.runningSince = this.at = Date.now();
    this.records = 0;
    for (const vertex of this.vertices) Object.assign(vertex, { busy: 0, blocked: 0, idle: 0 });
  }

  #advance() {
    const ms = Date.now() - this.at;
    if (ms === 0) return;
    this.at += ms;
    const limits = this.vertices.map((vertex) => vertex.capacity * vertex.parallelism);
    const limit = Math.min(...limits);
    const taken = Math.min((limit * ms) / 1000, this.backlog + (this.rate * ms) / 1000);
    this.backlog += (this.rate * ms) / 1000 - taken;
    this.records += taken;
    this.vertices.forEach((vertex, at) => {
      const busy = (1000 * taken) / vertex.capacity;
      vertex.busy += busy;
      const isBlocked = this.backlog > 1 && at < limits.indexOf(limit);
      vertex[isBlocked ? "blocked" : "idle"] += Math.max(0, ms * vertex.parallelism - busy);
    });
  }

  fail(exception) {
    Object.assign(this, { state: "FAILED", exception, ended: Date.now() });
  }

  rescale(requirements) {
    for (const vertex of this.vertices) {
      vertex.parallelism = requirements[vertex.id].parallelism.upperBound;
    }
    this.#startTasks();
    return {};
  }

  details() {
    this.#advance();
    const vertex = ({ id, name, parallelism, busy, blocked, idle }) => ({
      id,
      name,
      parallelism,
      maxParallelism: 120,
      duration: this.at - this.runningSince,
      tasks: { [this.state]: parallelism },
      metrics: {
        "read-records": Math.round(this.records),
        "read-records-complete": true,
        "write-records": Math.round(this.records),
        "write-records-complete": true,
        "accumulated-busy-time": busy,
        "accumulated-backpressured-time": blocked,
        "accumulated-idle-time": idle,
      },
    });
    const node = ({ id, from = [], ship = "HASH" }) => ({
      id,
      inputs: from.map((at) => ({ id: hex(at + 1), ship_strategy: ship, exchange: "pipelined" })),
    });
    return {
      state: this.state,
      now: this.at,
      "end-time": this.ended ?? -1,
      schedulerType: this.adaptive ? "Adaptive" : "Default",
      timestamps: { RUNNING: this.runningSince },
      vertices: this.vertices.map(vertex),
      plan: { nodes: this.vertices.map(node) },
    };
  }

  metrics(vertexId, names) {
    const { busy, blocked, idle, parallelism } = this.vertices.find(({ id }) => id === vertexId);
    const sums = {
      accumulateBusyTimeMs: busy,
      accumulateBackPressuredTimeMs: blocked,
      accumulateIdleTimeMs: idle,
      numRecordsOut: this.records,
      "Source__in.numRecordsIn": this.records,
      "Source__in.numRecordsInErrors": 0,
      "Source__in.pendingRecords": this.backlog,
    };
    return (names?.split(",") ?? Object.keys(sums)).map((id) => {
      const avg = sums[id] / parallelism;
      return { id, sum: sums[id], avg, max: avg };
    });
  }

  async answer([resource, ...rest], query, request) {
    switch (resource) {
      case undefined:
        return this.details();
      case "status":
        return { status: this.state };
      case "vertices":
        return this.metrics(rest[0], query.get("get"));
      case "metrics":
        return [];
      case "resource-requirements":
        return request.method === "PUT" ? this.rescale(await json(request)) : {};
      case "checkpoints":
        return rest.length > 0
          ? { interval: 10_000, externalization: { enabled: true, delete_on_cancellation: false } }
          : { latest: { completed: this.#checkpoint() } };
      case "execution-result":
        return { "job-execution-result": { "failure-cause": { "stack-trace": this.exception } } };
      case "exceptions":
        return { exceptionHistory: { entries: [] } };
    }
  }

  #checkpoint() {
    const id = 1 + Math.floor(((this.ended ?? Date.now()) - this.started) / 10_000);
    return { id, is_savepoint: false, external_path: `s3://checkpoints/${this.id}/chk-${id}` };
  }
}

export class JobManager {
  #jobs = new Map();
  #server = createServer(async (request, response) => {
    const url = new URL(request.url, "http://localhost");
    const answer = await this.#answer(url.pathname.split("/").slice(1), url.searchParams, request);
    response.writeHead(answer ? 200 : 404, { "content-type": "application/json" });
    response.end(JSON.stringify(answer ?? { errors: ["Not found."] }));
  });

  async listen(port) {
    await once(this.#server.listen(port, "127.0.0.1"), "listening");
  }

  close() {
    this.#server.close();
    this.#server.closeAllConnections();
  }

  run(options) {
    const job = new Job(hex(this.#jobs.size + 1), options);
    this.#jobs.set(job.id, job);
    return job;
  }

  #answer([resource, id, ...rest], query, request) {
    if (resource === "overview") {
      const slots = { "slots-total": 10_000, "slots-available": 5000 };
      return { "flink-version": "2.3.0", taskmanagers: 2500, ...slots };
    }
    if (id !== "overview") return this.#jobs.get(id)?.answer(rest, query, request);
    const listed = ({ id, name, state, started }) => ({
      jid: id,
      name,
      state,
      "start-time": started,
    });
    return { jobs: [...this.#jobs.values()].map(listed) };
  }
}
