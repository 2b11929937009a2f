// Tables of totals, and the choice of their range: what the overview and the list of sessions share.
import { h } from "./dom.js";
import { clock, count, dollars, pill, plural, sessionLink } from "./parts.js";

export const STILL_READING = "Still reading the audit log: these figures will grow.";

export const link = (path, query) => `${path}?${new URLSearchParams(Object.entries(query).filter(([, value]) => value))}`;

/** Tokens with no known price are never shown as free. */
export function cost(usd, unpriced) {
  if (!(unpriced > 0)) return dollars(usd);
  return usd > 0 ? [dollars(usd), h("small", `and ${plural(unpriced, "unpriced token")}`)] : ["No price", h("small", `for ${plural(unpriced, "token")}`)];
}

export const repeatsPill = ({ repeats }) => repeats > 0 && pill("pending", plural(repeats, "repeat"));

/** `filtersOf` gives the filters that find a row's calls in Activity, if any can. */
export function figuresTable(title, rows, nameOf, filtersOf = () => null) {
  function cells(row) {
    const filters = filtersOf(row);
    const calls = (n, more) => (n > 0 && filters ? h("a", { href: link("/activity", { ...filters, ...more }) }, count(n)) : count(n));
    const refused = row.refused_requests > 0 && h("small", `and ${plural(row.refused_requests, "request")}`);
    return [count(row.requests), calls(row.calls), [calls(row.refused, { verdict: "denied" }), refused],
      count(row.tokens), cost(row.cost_usd, row.unpriced_tokens)];
  }
  const headings = ["Requests", "Calls", "Refused", "Tokens", "Spend"];
  return h("table.figures",
    h("thead", h("tr", [title, ...headings].map((name) => h("th", { scope: "col" }, name)))),
    h("tbody", rows.map((row) => h("tr", h("th", { scope: "row" }, nameOf(row)),
      cells(row).map((cell, n) => h("td", { "data-label": headings[n] }, cell))))));
}

export const sessionTable = (rows) => figuresTable("Session", rows, (row) => [
  sessionLink({ agent: row.agent, session: row.name }), " ", repeatsPill(row),
  h("small", row.agent, row.user && [" · ", row.user], " · ", clock(row.last))]);

/** Two fields in local time, and a function that gives them as ISO 8601. */
export function rangeFields(given) {
  const inputs = ["since", "until"].map((name) => {
    const moment = new Date(given[name] || NaN);
    const value = isNaN(moment) ? "" : new Date(moment - moment.getTimezoneOffset() * 60000).toISOString().slice(0, 16);
    return h("input", { name, type: "datetime-local", value });
  });
  const iso = ({ name, value, defaultValue }) => (value === defaultValue ? given[name] : value && new Date(value).toISOString());
  return [inputs.map((input, n) => h("label", n ? "Until" : "From", input)),
    () => Object.fromEntries(inputs.map((input) => [input.name, iso(input)]))];
}
