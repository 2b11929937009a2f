import { api, live } from "./api.js";
import { chart } from "./chart.js";
import { fill, h, redraw } from "./dom.js";
import { clock, count, dollars, facts, heading, pill, place, prose, reasonWords, sessionLink, tiles } from "./parts.js";
import { callsLink, cost, figuresTable, link, rangeFields, refusedLinks, repeatsPill, sessionTable, STILL_READING } from "./figures.js";

const PERIODS = { hour: "Hour", day: "Day", week: "Week", today: "Today", month: "This month" };
const LEADS = { hour: "in the last hour", day: "in the last day", week: "in the last week", today: "today", month: "this month" };
const GROUPS = { agent: "Agent", user: "User", session: "Session", model: "Model", tool: "Tool", task: "Task" };
const FEW = 10, MANY = 200;
const panel = (title, aside, ...content) => h("section.card.panel", h("header", h("h2", title), aside), content);

/** A day and a month begin by the browser's clock. */
function calendarStart(period) {
  const now = new Date();
  const day = { today: now.getDate(), month: 1 }[period];
  return day && new Date(now.getFullYear(), now.getMonth(), day).toISOString();
}

function traffic({ points, totals, until }) {
  const isOneDay = new Date(points[0].time).toDateString() === new Date().toDateString();
  const day = isOneDay ? {} : { month: "short", day: "numeric" };
  const formatTime = (iso) =>
    new Date(iso).toLocaleString("en-US", { ...day, hour: "2-digit", minute: "2-digit", hourCycle: "h23" }).replace(/\s/g, " ");
  const shared = { points, formatTime, end: until };
  const range = { since: totals.time, until };
  return [
    tiles([["Calls allowed", callsLink(totals.allowed, { ...range, verdict: "allowed" })],
      ["Calls refused", refusedLinks(totals.denied, totals.refused_requests, range)],
      ["Held for a person", count(totals.held)], ["Spend", cost(totals.usd, totals.unpriced_tokens)]]),
    h("div.pair",
      chart({ title: "Calls", ...shared, format: count, smallest: 4,
        series: [["allowed", "Allowed", "good"], ["denied", "Refused", "bad"]] }),
      chart({ title: "Spend", ...shared, format: dollars, smallest: 0.01, series: [["usd", "Spend", "money"]],
        none: totals.unpriced_tokens > 0 && "No price is known" })),
  ];
}

function breakdown({ by, rows, total, range, view }) {
  const choices = h("nav.segments", { "aria-label": "Group by" }, Object.entries(GROUPS).map(([name, label]) =>
    h("a", { href: link("", { ...view, by: name, rows: null }) + "#breakdown", "aria-current": name === by && "true" }, label)));
  const behind = ({ name }) => (name === null ? h("span.muted", `No ${by}`)
    : h("a", { href: link(by === "agent" || by === "user" ? "/sessions" : "/activity", { [by]: name, ...range }) }, name));
  const table = by === "session" ? sessionTable(rows, range) : figuresTable(GROUPS[by], rows, behind, (row) => row.name !== null && { [by]: row.name, ...range });
  const more = by === "session" ? link("/sessions", { ...range, order: "dearest" }) : !view.rows && link("", { ...view, rows: "more" }) + "#breakdown";
  return panel("Who spent what", choices, rows.length ? table : h("p.muted", "No traffic in this period."),
    total > rows.length && h("p.more.muted", `The dearest ${rows.length} of ${count(total)}. `,
      more ? h("a", { href: more }, "Show more") : [h("code", "toolrein report"), " lists them all."]));
}

const repeating = ({ sessions, total, range }) => total > 0 && panel("Sessions that repeat themselves",
  total > sessions.length && h("a", { href: link("/sessions", { ...range, order: "repeats" }) }, `All ${count(total)}`),
  h("ul.refusals", sessions.map((row) => h("li", sessionLink({ agent: row.agent, session: row.name }),
    h("span.muted", [row.agent, row.user].filter(Boolean).join(" · ")), h("strong", repeatsPill(row))))));

function gauge({ words, unit, used, maximum, warn_at: warnAt, rule, shadow, since }) {
  const share = maximum > 0 ? used / maximum : 1;
  const tone = share >= 1 ? "bad" : share >= (warnAt ?? 0.8) ? "wait" : "good";
  return h("li.gauge",
    h("p", h("span", prose(unit === "usd" ? words.replace(/^\S+/, () => dollars(maximum)) : words), " ", shadow && pill("shadow")), h("strong", `${Math.floor(share * 100)}%`)),
    h(`progress.${tone}`, { value: Math.min(share, 1), "aria-label": words }),
    h("p.muted", h("span", `${unit === "usd" ? dollars(used) : count(used)} used`, since && [" since ", clock(since)]), place(rule)));
}

const budgets = (gauges) => panel("Budgets", null, gauges.length
  ? h("ul.stack", gauges.map(gauge))
  : h("p.muted", "No limit is set for an agent or for all traffic. Add one under ", h("code", "limits"), " in the rules."));

const refusals = ({ calls, requests, range }) => panel("Most refused", null, calls.length || requests.length
  ? h("ul.refusals",
    calls.map(({ tool, reason, rule, calls }) => h("li",
      h("a", { href: link("/activity", { tool, verdict: "denied", ...range }) }, h("code", tool)),
      h("span.muted", reasonWords(reason, rule)), place(rule), h("strong", count(calls)))),
    requests.map(({ reason, rule, requests }) => h("li",
      h("a", { href: link("/activity", { verdict: "requests", ...range }) }, "Whole requests"),
      h("span.muted", reasonWords(reason, rule)), place(rule), h("strong", count(requests)))))
  : h("p.muted", "Nothing was refused in this period."));

const rules = (state) => panel("Rules", state.error ? pill("denied", "last edit not loaded") : pill("allowed", "loaded"),
  facts([["Version", h("code", state.version)], ["Mode", state.mode], ["Files", state.files.join(", ")],
    ["Tool entries", count(state.tools)], ["Tasks", count(state.tasks)], ["Agents", state.agents ? count(state.agents) : "no keys are checked"]]),
  state.error && h("pre.banner.bad", state.error),
  state.warnings.map((warning) => h("pre.banner.wait", warning)));

export function overviewPage(main) {
  const view = Object.fromEntries(new URLSearchParams(location.search));
  const period = view.since || view.until ? null : Object.hasOwn(PERIODS, view.period) ? view.period : "today";
  const by = Object.hasOwn(GROUPS, view.by) ? view.by : "agent";
  const [note, charts, loops, left, right] = [h("p.muted"), h("div.stack"), h("div.optional"), h("div"), h("div")];
  const [table, state] = [h("div", { id: "breakdown" }), h("div", { id: "rules" })];
  const periods = h("nav.segments", { "aria-label": "Period" }, Object.entries(PERIODS).map(([name, label]) =>
    h("a", { href: link("", { period: name, by: view.by }), "aria-current": name === period && "true" }, label)));
  const [fields, chosen] = rangeFields(view);
  function onsubmit(event) {
    event.preventDefault();
    location.assign(link("/overview", { ...chosen(), by: view.by }));
  }
  fill(main, heading("Overview", `Traffic ${LEADS[period] ?? (view.since ? "in the chosen range" : "in the week before the chosen time")}, and where the budgets stand.`, periods),
    h("details.range", { open: !period }, h("summary", "Choose a range"), h("form.choices", { onsubmit }, fields, h("button", "Show"))),
    h("div.stack", note, charts, table, loops, h("div.pair", left, right), state));

  async function fetchAll() {
    const since = period ? calendarStart(period) : view.since;
    const overview = await api("/overview", { query: { since, until: view.until, period: !since && (period ?? "week") } });
    const range = { since: overview.totals.time, until: view.until };
    const query = { ...range, limit: view.rows ? MANY : FEW };
    const [grouped, repeats] = await Promise.all([
      by === "session" ? api("/sessions", { query: { ...query, order: "dearest" } }) : api("/breakdown", { query: { ...query, by } }),
      api("/sessions", { query: { ...range, order: "repeats", limit: 5 } }),
    ]);
    return { ...overview, range, grouped, repeats };
  }
  const pauseMs = ["hour", "day", "today"].includes(period) ? 5000 : 30000; // long ranges cost more to read
  let isDrawn = false;
  live(fetchAll, ({ range, grouped, repeats, ...overview }) => {
    fill(note, !overview.complete && STILL_READING);
    redraw(charts, { points: overview.points, totals: overview.totals, until: view.until }, traffic);
    redraw(table, { by, rows: grouped.rows ?? grouped.sessions, total: grouped.total, range, view }, breakdown);
    redraw(loops, { ...repeats, range }, repeating);
    redraw(left, overview.budgets, budgets);
    redraw(right, { calls: overview.most_refused, requests: overview.refused_requests, range }, refusals);
    redraw(state, overview.rules, rules);
    if (!isDrawn) document.getElementById(location.hash.slice(1))?.scrollIntoView();
    isDrawn = true;
  }, (overview) => (overview?.complete === false ? 250 : pauseMs));
}
