import { parse } from "./exact.js";

const PATIENCE_MS = 15000;
let csrfToken = "";

export class ApiError extends Error {
  constructor(status, message) { super(message); this.status = status; }
}

/** `body` is JSON text, or a value to encode. */
export async function api(path, { method = "GET", body, query = {} } = {}) {
  const search = new URLSearchParams(Object.entries(query).filter(([, value]) => value));
  let response, text;
  try {
    response = await fetch(`/api${path}?${search}`, {
      method,
      headers: { "content-type": "application/json", "x-csrf-token": csrfToken },
      body: typeof body === "string" ? body : JSON.stringify(body),
      signal: AbortSignal.timeout(PATIENCE_MS),
    });
    text = await response.text();
  } catch {
    throw new ApiError(0, "The proxy does not answer.");
  }
  const isJson = response.headers.get("content-type")?.includes("json");
  if (!response.ok || !isJson) {
    throw new ApiError(response.status, isJson ? parse(text).error : `The proxy answered ${response.status}.`);
  }
  const reply = parse(text);
  if (path === "/me") csrfToken = reply.csrf_token ?? "";
  return reply;
}

export const connection = new EventTarget();

/**
 * Fetch and show, now and then for as long as the page is open. Gives a function that does so at once.
 * `fetchData` gets a function that says whether its answer is still wanted; `pauseMs`, the data and how long it took.
 */
export function live(fetchData, show, pauseMs = () => 1500) {
  let timer, latest = 0;
  async function refresh() {
    clearTimeout(timer);
    const mine = ++latest;
    const began = performance.now();
    let data, failure = null;
    try {
      data = await fetchData(() => mine === latest);
    } catch (error) {
      if (!(error instanceof ApiError)) throw error;
      failure = error;
    }
    if (mine !== latest) return;
    timer = setTimeout(refresh, Math.max(document.hidden ? 10000 : 0, pauseMs(data, performance.now() - began)));
    connection.dispatchEvent(new CustomEvent("change", { detail: { source: refresh, failure } }));
    if (!failure) show(data);
  }
  document.addEventListener("visibilitychange", () => document.hidden || refresh());
  connection.addEventListener("refresh", refresh);
  refresh();
  return refresh;
}

export const refreshAll = () => connection.dispatchEvent(new Event("refresh"));
