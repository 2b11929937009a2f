// The list of calls. Its filters and page are in the address, and the rest of the reader's place in `history.state`.
import { api, live } from "./api.js";
import { callList } from "./calls.js";
import { fill, h, redraw } from "./dom.js";
import { button, empty, heading, localTime } from "./parts.js";

const PAGE_ROWS = 50;
const VERDICTS = [["", "Any"], ["allowed", "Allowed"], ["denied", "Refused"], ["pending", "Waiting"], ["requests", "Refused requests"]];
const FOLDED = ["since", "until", "session", "model", "task"];
const FILTERS = ["user", "agent", "tool", "verdict", ...FOLDED];

/** A form that keeps `filters` up to date, and calls `changed` when typing pauses. */
function filterForm(filters, changed) {
  const text = (label, name) => h("label", label,
    h("input", { name, type: "search", value: filters[name], placeholder: "Any", autocapitalize: "off" }));
  const time = (label, name) => h("label.time", label,
    h("input", { name, type: "datetime-local", max: "9999-12-30T00:00", value: localTime(filters[name]) }));
  const options = VERDICTS.map(([value, label]) => h("option", { value, selected: value === filters.verdict }, label));
  let typing;
  function oninput({ target: { name, type, value } }) {
    if (!value.trim()) delete filters[name];
    else filters[name] = type === "datetime-local" ? new Date(value).toISOString() : value.trim();
    clearTimeout(typing);
    typing = setTimeout(changed, 250);
  }
  return h("form.search", { role: "search", oninput, onsubmit: (event) => event.preventDefault() },
    h("div.filters", text("User", "user"), text("Agent", "agent"), text("Tool", "tool"),
      h("label", "Verdict", h("select", { name: "verdict" }, options))),
    h("details", { open: FOLDED.some((name) => filters[name]) },
      h("summary", "Time, session, model and task"),
      h("div.filters", time("From", "since"), time("Until", "until"), text("Session", "session"), text("Model", "model"), text("Task", "task"))));
}

/** A whole page. One request searches only so far, so ask until the page is full or the log ends. */
async function search(query, isWanted, onSlow) {
  const kinds = query.verdict === "requests" ? { verdict: null, only_requests: true } : { refused_requests: true };
  const ask = (before, limit) => api("/calls", { query: { ...query, ...kinds, before, limit } });
  const page = await ask(query.before, PAGE_ROWS);
  while (page.older !== null && page.calls.length < PAGE_ROWS && isWanted()) {
    onSlow(page);
    const { calls, older } = await ask(page.older, PAGE_ROWS - page.calls.length);
    page.calls.push(...calls);
    page.older = older;
  }
  return page;
}

export function activityPage(main) {
  const given = new URLSearchParams(location.search);
  const filters = Object.fromEntries([...given].filter(([name, value]) => FILTERS.includes(name) && value));
  let before = given.get("before");
  let newer = history.state?.newer ?? []; // the `before` of each page that led here
  let reading = history.state?.reading; // open rows, and the `before` that lists them where they were
  let shown; // the last whole page that was drawn, with these filters

  const list = h("div.card.rows.calls", { hidden: true });
  const [state, nothing, pager] = [h("span"), h("div"), h("div.pager")];
  const showCalls = callList(list);
  const openRows = () => [...list.querySelectorAll(".call[open]")];
  fill(main, heading("Activity", "Every tool call, and every refused request, newest first.", state),
    filterForm(filters, () => turnTo(null, [])), list, nothing, pager);

  function remember() {
    const query = String(new URLSearchParams({ ...filters, ...(before && { before }) }));
    history.replaceState({ newer, reading }, "", "/activity" + (query && `?${query}`));
  }

  function turnTo(cursor, cursors) {
    [before, newer, reading, shown] = [cursor, cursors, null, null];
    openRows().forEach((row) => (row.open = false));
    remember();
    refresh();
  }

  function pageButton(label, cursor, cursors) {
    return button("", label, () => {
      turnTo(cursor, cursors);
      scrollTo(0, 0);
    });
  }

  function drawState(isSearching) {
    redraw(state, [isSearching, Boolean(reading), before], () => {
      if (isSearching) return h("span.state", "Searching older records…");
      return reading ? h("span.state", "Paused while a call is open") : !before && h("span.state.live", "Live");
    });
  }

  function draw({ calls, older, rules_version: rulesVersion }, isSearching) {
    showCalls(calls, rulesVersion);
    for (const row of list.children) if (reading?.keys.includes(row.dataset.key)) row.open = true;
    list.hidden = !calls.length;
    drawState(isSearching);
    redraw(nothing, [calls.length > 0 || isSearching, Boolean(before) || Object.keys(filters).length > 0], ([found, filtered]) => {
      if (found) return null;
      if (filtered) return empty("search", "No call matches", "Names must match in full, letter case included. Pruned records are not listed.");
      return empty("pulse", "No calls yet", "Point an agent's base URL at the proxy, and its tool calls appear here.");
    });
    redraw(pager, [older, before, newer, isSearching], () => [
      before && newer.length !== 1 && pageButton("Newest", null, []),
      newer.length > 0 && pageButton("Newer", newer.at(-1), newer.slice(0, -1)),
      older !== null && !isSearching && pageButton("Older", older, [...newer, before]),
    ]);
  }

  list.addEventListener("toggle", () => {
    if (!shown) return;
    const keys = openRows().map((row) => row.dataset.key);
    reading = keys.length ? { keys, before: shown.before } : null;
    remember();
    drawState(false);
  }, { capture: true });

  const fetchPage = (isWanted) => shown && reading ? shown
    : search({ ...filters, before: reading?.before ?? before }, isWanted, (part) => shown || draw(part, true));
  const refresh = live(fetchPage, (page) => {
    if (shown && openRows().length) return;
    draw((shown = page), false);
    list.dispatchEvent(new Event("toggle")); // a remembered row may be gone, and must not hold the list still
  }, (_, tookMs) => Math.max(1500, 10 * tookMs));
}
