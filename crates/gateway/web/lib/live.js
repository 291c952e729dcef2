// Keeps a view up to date while its tab is in sight, and tells when that fails.

import { hasCode, messageOf, session } from "./api.js";

/** The loops of one view. They end with it. */
export class Live {
  #closed = new AbortController();
  /** @type {Map<unknown, string>} */
  #failures = new Map();
  #report;

  /** @param {(failure: string | undefined) => void} report */
  constructor(report) {
    this.#report = report;
  }

  get signal() {
    return this.#closed.signal;
  }

  close() {
    this.#closed.abort();
  }

  /**
   * Runs `refresh` again and again, with a pause after each run. A failure marks the view as stale.
   * @param {number | (() => number)} pauseMs
   * @param {(signal: AbortSignal) => Promise<void>} refresh
   * @returns {() => void} ends the current pause, or skips the next
   */
  poll(pauseMs, refresh) {
    return this.#repeat(pauseMs, async (signal) => {
      try {
        await refresh(signal);
        this.#failures.delete(refresh);
      } catch (error) {
        if (signal.aborted) return;
        if (hasCode(error, "Unauthenticated")) return signOut();
        this.#failures.set(refresh, messageOf(error));
      }
      if (!signal.aborted) this.#report(this.#failures.values().next().value);
    });
  }

  /**
   * Keeps a stream open. It needs what the view's polls need, so they tell of its failures.
   * @param {(signal: AbortSignal) => Promise<void>} read
   */
  follow(read) {
    this.#repeat(2000, (signal) => read(signal).catch(() => {}));
  }

  /**
   * A hidden tab asks for nothing and holds no stream: a browser has few connections to share.
   * @param {number | (() => number)} pauseMs
   * @param {(signal: AbortSignal) => Promise<void>} run
   */
  #repeat(pauseMs, run) {
    let wake = () => {};
    let running = new AbortController();
    const interrupt = () => {
      running.abort();
      wake();
    };
    document.addEventListener("visibilitychange", interrupt, { signal: this.signal });
    this.signal.addEventListener("abort", interrupt);
    const loop = async () => {
      while (!this.signal.aborted) {
        running = new AbortController();
        const woken = new Promise((resolve) => {
          wake = () => resolve(undefined);
        });
        if (!document.hidden) await run(running.signal);
        // A run that has failed may have left a request or a stream open.
        running.abort();
        const pause = typeof pauseMs === "number" ? pauseMs : pauseMs();
        await Promise.race([woken, new Promise((resolve) => setTimeout(resolve, pause))]);
      }
    };
    loop();
    return () => wake();
  }
}

export function signOut() {
  session.clear();
  location.reload();
}
