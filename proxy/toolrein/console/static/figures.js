// Tables of totals, and the choice of their range: what the overview and the list of sessions share.
import { h } from "./dom.js";
import { clock, count, dollars, localTime, pill, plural, sessionLink } from "./parts.js";

export const STILL_READING = "Still reading the audit log: these figures will grow.";

export const link = (path, query) => `${path}?${new URLSearchParams(Object.entries(query).filter(([, value]) => value))}`;

/** Tokens with no known price are never shown as free. */
export function cost(usd, unpriced) {
  if (!(unpriced > 0)) return dollars(usd);
  return usd > 0 ? [dollars(usd), h("small", `and ${plural(unpriced, "unpriced token")}`)] : ["No price", h("small", `for ${plural(unpriced, "token")}`)];
}

export const repeatsPill = ({ repeats }) => repeats > 0 && pill("pending", plural(repeats, "repeat"));

export const callsLink = (n, filters, words = count(n)) => (n > 0 && filters ? h("a", { href: link("/activity", filters) }, words) : words);

export const refusedLinks = (calls, requests, filters) => [
  callsLink(calls, filters && { ...filters, verdict: "denied" }),
  requests > 0 && h("small", "and ", callsLink(requests, filters && { ...filters, verdict: "requests" }, plural(requests, "request")))];

/** `filtersOf` gives the filters that find a row's calls in Activity, if any can. */
export function figuresTable(title, rows, nameOf, filtersOf = () => null) {
  function cells(row) {
    const filters = filtersOf(row);
    return [count(row.requests), callsLink(row.calls, filters), refusedLinks(row.refused, row.refused_requests, filters),
      count(row.tokens), cost(row.cost_usd, row.unpriced_tokens)];
  }
  const headings = ["Requests", "Calls", "Refused", "Tokens", "Spend"];
  return h("table.figures",
    h("thead", h("tr", [title, ...headings].map((name) => h("th", { scope: "col" }, name)))),
    h("tbody", rows.map((row) => h("tr", h("th", { scope: "row" }, nameOf(row)),
      cells(row).map((cell, n) => h("td", { "data-label": headings[n] }, cell))))));
}

export const sessionTable = (rows, { since, until } = {}) => figuresTable("Session", rows, (row) => [
  sessionLink({ agent: row.agent, session: row.name }), " ", repeatsPill(row),
  h("small", row.agent, row.user && [" · ", row.user], " · ", clock(row.last))],
(row) => ({ agent: row.agent, session: row.name, user: row.user, since, until }));

/** Two fields in local time, and a function that gives them as ISO 8601. */
export function rangeFields(given) {
  const inputs = ["since", "until"].map((name) => h("input", { name, type: "datetime-local", value: localTime(given[name] ?? "") }));
  const iso = ({ name, value, defaultValue }) => (value === defaultValue ? given[name] : value && new Date(value).toISOString());
  return [inputs.map((input, n) => h("label", n ? "Until" : "From", input)),
    () => Object.fromEntries(inputs.map((input) => [input.name, iso(input)]))];
}
