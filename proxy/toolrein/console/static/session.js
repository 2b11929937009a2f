import { api, live } from "./api.js";
import { callList } from "./calls.js";
import { arrange, fill, h, redraw } from "./dom.js";
import { clock, count, dollars, duration, empty, heading, place, plural, prose, sentence, tiles } from "./parts.js";

const PAGE_TURNS = 100;
const HIDDEN_BECAUSE = {
  task: "not part of the task", risk: "above the risk ceiling", banned: "banned", relevance: "less relevant than those shown",
};
const sum = (items, of) => items.reduce((total, each) => total + Number(of(each) ?? 0), 0);
const tokens = (request) => (request?.usage ? request.usage.input + request.usage.output : 0);
const cost = (turn) => Number(turn.request?.cost_usd ?? 0) + sum(turn.calls, (call) => call.cost_usd);
const hiddenBecause = ({ reason, rule }) => (reason === "banned" && !rule ? "stopped" : HIDDEN_BECAUSE[reason] ?? reason);

function price(turn) {
  const known = cost(turn) > 0 && dollars(cost(turn));
  if (!tokens(turn.request) || turn.request.cost_usd !== null) return known;
  return known ? `${known} for calls · no price for the model` : "no price";
}

function hiddenTools({ tools_hidden: hidden, tools_offered: offered }, isOutdated) {
  return h("details.hidden-tools",
    h("summary", `${hidden.length} of ${plural(offered.length, "tool")} `, hidden.every((each) => each.shadow) ? "would be hidden" : "hidden", " from the model"),
    h("ul", hidden.map((each) => h("li", h("code", each.tool), ` ${hiddenBecause(each)} `, place(each.rule, isOutdated)))));
}

function turnHead({ turn, rulesVersion }) {
  const { number, request } = turn;
  const isOutdated = request?.rules_version !== rulesVersion;
  const isDirect = !request && turn.calls[0]?.model === null;
  const about = isDirect ? ["MCP call", price(turn)] : request && [
    request.user, request.model, tokens(request) && plural(tokens(request), "token"), price(turn), duration(request.duration_ms),
  ];
  return [
    h("header", h("h2", `Turn ${number}`), turn.attempt > 0 && h("span.pill.plain", request?.fallback_for ? `fallback: ${request.provider}` : "asked again"),
      h("span.muted", about ? about.filter(Boolean).join(" · ") : "in progress"), clock(turn.time)),
    request?.refusal && h("p.refusal", request.refusal.shadow ? "Would be refused: " : "Refused: ",
      prose(sentence(request.refusal.message)), " ", place(request.refusal.rule, isOutdated)),
    request?.status >= 400 && !request.refusal &&
      h("p.refusal", request.status === 499 ? "The client left." : `Failed with status ${request.status}.`),
    request?.tools_hidden.length > 0 && hiddenTools(request, isOutdated),
    request?.status < 400 && !turn.calls.length && h("p.muted", "No calls in this turn."),
  ];
}

function turnView() {
  const [head, calls] = [h("div"), h("div.card.rows.calls")];
  const showCalls = callList(calls);
  return {
    element: h("li", head, calls),
    show(turn, rulesVersion) {
      redraw(head, { turn, rulesVersion }, turnHead);
      calls.hidden = !turn.calls.length;
      showCalls(turn.calls, rulesVersion);
    },
  };
}

function summary({ calls, refused_calls: refusedCalls, refused_requests: refusedRequests, ...spent }) {
  const usd = dollars(spent.cost_usd);
  return [
    tiles([
      ["Calls", count(calls)],
      ["Refused", count(refusedCalls + refusedRequests)],
      ["Tokens", count(spent.tokens)],
      ["Cost", !spent.unpriced_tokens ? usd : spent.cost_usd > 0 ? `${usd}+` : "Unknown"],
    ]),
    refusedRequests > 0 && h("p.muted.note", `Refused: ${plural(refusedCalls, "call")} and ${plural(refusedRequests, "model request")}.`),
    spent.unpriced_tokens > 0 && h("p.muted.note", `The cost leaves out ${plural(spent.unpriced_tokens, "token")} of a model with no known price. `,
      "Add it under ", h("code", "prices"), " in the rules."),
  ];
}

export function sessionPage(main) {
  const { agent = "", session, before } = Object.fromEntries(new URLSearchParams(location.search));
  const [top, timeline] = [h("div"), h("ol.timeline")];
  const views = new Map();
  const link = (words, query) => [" · ", h("a", { href: "?" + new URLSearchParams({ agent, session, ...query }) }, words)];
  fill(main, h("a.back", { href: "/sessions" }, "← All sessions"),
    heading("Session", [h("code", session), agent && [" of the agent ", h("code", agent)]]), top, timeline);
  if (!session) return fill(top, empty("search", "No session is named", "Choose one from the list of sessions."));
  live(() => api("/timeline", { query: { agent, session, before, limit: PAGE_TURNS } }), ({ turns, older, totals, rules_version: rulesVersion }) => {
    const [first, last] = [turns[0]?.number, turns.at(-1)?.number];
    redraw(top, [totals, older, first, last], () => [
      totals.turns ? summary(totals) : empty("search", "Nothing on record", "Its records were pruned, or it has no turns that you may see."),
      turns.length < totals.turns && h("p.muted.more",
        first ? `Turns ${count(first)} to ${count(last)} of ${count(totals.turns)}` : "No earlier turns",
        older !== null && link("Earlier turns", { before: older }), before && link("Latest turns")),
    ]);
    arrange(timeline, turns.map((turn) => {
      const key = `${turn.request_id}/${turn.attempt}`;
      if (!views.has(key)) views.set(key, turnView());
      views.get(key).show(turn, rulesVersion);
      return views.get(key).element;
    }));
  }, (_, tookMs) => Math.max(3000, 10 * tookMs));
}
