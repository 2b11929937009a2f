// The list of sessions. Its filters and its page are in the address, so Back and reload keep the place.
import { api, live } from "./api.js";
import { fill, h, redraw } from "./dom.js";
import { link, rangeFields, sessionTable, STILL_READING } from "./figures.js";
import { count, empty, heading } from "./parts.js";

const PAGE = 50;
const ORDERS = { newest: "Newest", dearest: "Dearest", repeats: "Repeating" };

function filterForm(filters) {
  const text = (label, name) => h("label", label,
    h("input", { name, type: "search", value: filters[name] ?? "", placeholder: "Any", autocapitalize: "off" }));
  const [fields, range] = rangeFields(filters);
  function onsubmit(event) {
    event.preventDefault();
    const { agent, user, order } = Object.fromEntries(new FormData(event.target));
    location.assign(link("/sessions", { agent: agent.trim(), user: user.trim(), ...range(), order }));
  }
  const orders = Object.entries(ORDERS).map(([value, label]) => h("option", { value, selected: value === filters.order }, label));
  return h("form.choices", { role: "search", onsubmit }, text("Agent", "agent"), text("User", "user"), fields,
    h("label", "Order", h("select", { name: "order" }, orders)), h("button", "Show"));
}

export function sessionsPage(main) {
  const given = new URLSearchParams(location.search);
  const filters = Object.fromEntries(["agent", "user", "since", "until", "order"].map((name) => [name, given.get(name)]));
  const offset = Math.max(0, parseInt(given.get("offset")) || 0);
  const [note, list] = [h("p.muted"), h("div")];
  fill(main, heading("Sessions", "Every session, with or without tool calls."), filterForm(filters), h("div.stack", note, list));

  function page({ sessions, total }) {
    if (!total) {
      return Object.values(filters).some(Boolean) ? empty("search", "No session matches", "Names must match in full, letter case included.")
        : empty("pulse", "No sessions yet", "Point an agent's base URL at the proxy, and its sessions appear here.");
    }
    const turn = (label, to) => h("a", { href: link("/sessions", { ...filters, offset: Math.max(0, to) }) }, label);
    return [sessions.length > 0 && h("div.card.panel", sessionTable(sessions, filters)),
      h("nav.pages", { "aria-label": "Pages" }, offset > 0 && turn("Previous", Math.min(offset, total) - PAGE),
        sessions.length > 0 && h("span.muted", `${count(offset + 1)} to ${count(offset + sessions.length)} of ${count(total)}`),
        offset + PAGE < total && turn("Next", offset + PAGE))];
  }
  live(() => api("/sessions", { query: { ...filters, offset, limit: PAGE } }), (found) => {
    fill(note, !found.complete && STILL_READING);
    redraw(list, found, page);
  }, (found) => (found?.complete === false ? 250 : 10000));
}
