import { api, live } from "./api.js";
import { callList } from "./calls.js";
import { arrange, fill, h, redraw } from "./dom.js";
import { clock, count, dollars, duration, empty, heading, place, plural, prose, sentence, tiles } from "./parts.js";

const HIDDEN_BECAUSE = {
  task: "not part of the task", risk: "above the risk ceiling", banned: "banned", relevance: "less relevant than those shown",
};
const sum = (items, of) => items.reduce((total, each) => total + Number(of(each) ?? 0), 0);
const tokens = (request) => (request?.usage ? request.usage.input + request.usage.output : 0);
const cost = (turn) => Number(turn.request?.cost_usd ?? 0) + sum(turn.calls, (call) => call.cost_usd);

function hiddenTools({ tools_hidden: hidden, tools_offered: offered }) {
  return h("details.hidden-tools",
    h("summary", `${hidden.length} of ${plural(offered.length, "tool")} `, hidden.every((each) => each.shadow) ? "would be hidden" : "hidden", " from the model"),
    h("ul", hidden.map((each) => h("li", h("code", each.tool), ` ${HIDDEN_BECAUSE[each.reason] ?? each.reason} `, place(each.rule)))));
}

function turnHead({ number, turn }) {
  const { request } = turn;
  const about = request && [
    request.model, tokens(request) && plural(tokens(request), "token"), cost(turn) && dollars(cost(turn)), duration(request.duration_ms),
  ];
  return [
    h("header", h("h2", `Turn ${number}`), turn.attempt > 0 && h("span.pill.plain", request?.fallback_for ? `fallback: ${request.provider}` : "asked again"),
      h("span.muted", about ? about.filter(Boolean).join(" · ") : "in progress"), clock(turn.time)),
    request?.refusal && h("p.refusal", request.refusal.shadow ? "Would be refused: " : "Refused: ",
      prose(sentence(request.refusal.message)), " ", place(request.refusal.rule)),
    request?.status >= 400 && !request.refusal &&
      h("p.refusal", request.status === 499 ? "The client left." : `Failed with status ${request.status}.`),
    request?.tools_hidden.length > 0 && hiddenTools(request),
    request?.status < 400 && !turn.calls.length && h("p.muted", "No calls in this turn."),
  ];
}

function turnView() {
  const [head, calls] = [h("div"), h("div.card.rows.calls")];
  const showCalls = callList(calls);
  return {
    element: h("li", head, calls),
    show(turn, number) {
      redraw(head, { number, turn }, turnHead);
      calls.hidden = !turn.calls.length;
      showCalls(turn.calls);
    },
  };
}

function totals(turns) {
  const calls = turns.flatMap((turn) => turn.calls);
  return tiles([
    ["Calls", count(calls.length)],
    ["Refused", count(calls.filter((call) => call.verdict === "denied" && !call.shadow).length)],
    ["Tokens", count(sum(turns, (turn) => tokens(turn.request)))],
    ["Cost", dollars(sum(turns, cost))],
  ]);
}

export function sessionPage(main) {
  const { agent, session, before } = Object.fromEntries(new URLSearchParams(location.search));
  const [top, timeline] = [h("div"), h("ol.timeline")];
  const views = new Map();
  fill(main, h("a.back", { href: "/activity" }, "← All activity"),
    heading("Session", [h("code", session), agent && [" of the agent ", h("code", agent)]]), top, timeline);
  live(() => api("/timeline", { query: { agent, session, before } }), (page) => {
    redraw(top, page, ({ turns, older }) => [
      turns.length ? totals(turns) : empty("search", "Nothing on record", "This session has no turns that you may see."),
      (older !== null || before) && h("p.muted.more", "This is a part of a long session, and so are the figures. ",
        older !== null && h("a", { href: "?" + new URLSearchParams({ agent: agent ?? "", session, before: older }) }, "Earlier turns")),
    ]);
    arrange(timeline, page.turns.map((turn, n) => {
      const key = `${turn.request_id}/${turn.attempt}`;
      if (!views.has(key)) views.set(key, turnView());
      views.get(key).show(turn, n + 1);
      return views.get(key).element;
    }));
  }, () => 3000);
}
