// The gRPC API, through the gateway's JSON bridge.

const SESSION = "weir.session";
/** A gateway that has frozen must not leave old figures looking live. */
const ANSWER_WITHIN_MS = 20_000;

/** A refusal, with the name of its gRPC status. */
export class ApiError extends Error {
  /** @param {{code: string, message: string}} status */
  constructor({ code, message }) {
    super(message);
    this.code = code;
  }
}

/** @param {unknown} error @param {string} code */
export const hasCode = (error, code) => error instanceof ApiError && error.code === code;

/** Anything but a refusal is a fault of this page. @param {unknown} error */
export function messageOf(error) {
  if (error instanceof ApiError) return error.message;
  reportError(error);
  return `the dashboard has failed with ${error}`;
}

/** The network's failures, and a proxy's error pages. @param {unknown} error @returns {never} */
function unanswered(error) {
  if (error instanceof ApiError) throw error;
  throw new ApiError({ code: "Unavailable", message: "the gateway does not answer" });
}

/** It is sent as a header and never as a cookie, so no other site can make a call with it. */
export const session = {
  get: () => localStorage.getItem(SESSION),
  /** @param {string} token */
  set: (token) => localStorage.setItem(SESSION, token),
  clear: () => localStorage.removeItem(SESSION),
};

/** @typedef {{signal?: AbortSignal, token?: string}} Options */

/** @param {string} method @param {object} request @param {Options} options */
async function post(method, request, { signal, token = session.get() ?? "" }) {
  const response = await fetch(`api/weir.v1.${method}`, {
    method: "POST",
    headers: { authorization: `Bearer ${token}`, "content-type": "application/json" },
    body: JSON.stringify(request),
    signal,
  });
  if (!response.ok) throw new ApiError((await response.json()).error);
  return response;
}

/**
 * @template {keyof v1.Calls} Method
 * @param {Method} method
 * @param {Partial<v1.Calls[Method]["request"]>} request
 * @param {Options} options
 * @returns {Promise<v1.Calls[Method]["response"]>}
 */
export function call(method, request, { signal, token } = {}) {
  const deadline = AbortSignal.timeout(ANSWER_WITHIN_MS);
  const either = signal ? AbortSignal.any([signal, deadline]) : deadline;
  return post(method, request, { token, signal: either })
    .then((response) => response.json())
    .catch(unanswered);
}

/**
 * @template {keyof v1.Calls} Method
 * @param {Method} method
 * @param {Partial<v1.Calls[Method]["request"]>} request
 * @param {Options} options
 * @returns {AsyncGenerator<v1.Calls[Method]["response"]>}
 */
export async function* stream(method, request, options) {
  const { body } = await post(method, request, options).catch(unanswered);
  const reader = body?.pipeThrough(new TextDecoderStream()).getReader();
  const next = () => reader?.read().catch(unanswered);
  let unfinished = "";
  for (let read = await next(); read?.value; read = await next()) {
    const lines = (unfinished + read.value).split("\n");
    unfinished = lines.pop() ?? "";
    for (const message of lines.map((line) => JSON.parse(line))) {
      if (message.error) throw new ApiError(message.error);
      yield message;
    }
  }
}

/** @typedef {`ControlService/List${"Jobs" | "Workers" | "Incidents"}`} Listing */

/**
 * Every page of a listing.
 * @template {Listing} Method
 * @param {Method} method
 * @param {Partial<v1.Calls[Method]["request"]>} request
 * @param {Options} options
 * @param {(pages: v1.Calls[Method]["response"][]) => void} soFar called while more are to come
 * @returns {Promise<v1.Calls[Method]["response"][]>}
 */
export async function pages(method, request, options, soFar = () => {}) {
  const all = [];
  let page_token = "";
  for (;;) {
    const page = await call(method, { ...request, page_token }, options);
    all.push(page);
    page_token = page.next_page_token;
    if (!page_token) return all;
    soFar(all);
  }
}
