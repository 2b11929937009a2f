// A call or a refused request as a row that opens. The activity list and a session's timeline share it.
import { h, keyedList } from "./dom.js";
import { argumentLine, argumentList, clock, dollars, duration, facts, pill, place, prose, sentence, sessionLink, site, userName } from "./parts.js";

const VERDICTS = { allowed: "allowed", denied: "refused", pending: "waiting" };

/** The log gives a stop the reason of a ban. Only a ban comes from a rule. */
const isStop = (reason, rule, words) => reason === "banned" && !rule && /\bstopped\b/.test(words);

/** What became of a held call's approval, while no later verdict says more. */
const decision = ({ verdict, approval }) => verdict === "pending" && approval?.status !== "pending" && approval?.status;

function verdictPill(verdict, shadow, stopped) {
  if (!shadow || verdict === "allowed") return pill(verdict, stopped ? "stopped" : VERDICTS[verdict]);
  return pill("shadow", verdict === "denied" ? "would refuse" : "would hold");
}

function why(call) {
  if (decision(call) === "approved") return "the agent has not collected it yet";
  const reason = call.reason && (call.detail ?? call.reason);
  const wasApproved = call.verdict === "denied" && call.approval?.status === "approved";
  return wasApproved ? `approved, then refused: ${reason}` : reason;
}

function who({ user, agent, user_verified: isVerified }) {
  const standing = user && (isVerified ? "verified · " : site.hasSignIn && "not verified · ");
  return h("span.agent", user && h("span.line.user", user), h("span.line", standing, agent));
}

const origin = (item) =>
  [["Session", sessionLink(item)], ["Agent", item.agent], ["User", userName(item)], ["Task", item.task], ["Model", item.model]];

function requestRow(request) {
  const { reason, message, rule, shadow } = request.refusal;
  const stopped = isStop(reason, rule, message);
  return [
    h("summary",
      clock(request.time), h("span.verdict", verdictPill("denied", shadow, stopped)), h("span.tool", "Model request"),
      h("span.gist",
        h("span.line", h("span.name", "model"), " ", request.model),
        h("span.reason", prose(sentence(message)), " ", place(rule, request.isOutdated))),
      who(request)),
    h("div.detail", facts([
      ...origin(request), ["Reason", stopped ? "stopped" : reason], ["Rules", request.rules_version], ["Trace", request.trace_id],
    ])),
  ];
}

function callRow(call) {
  const { approval, outcome } = call;
  const [stopped, decided, words] = [isStop(call.reason, call.rule, call.detail), decision(call), why(call)];
  return [
    h("summary",
      clock(call.time),
      h("span.verdict", decided ? pill(decided === "rejected" ? decided : "plain", decided) : verdictPill(call.verdict, call.shadow, stopped)),
      h("code.tool", call.tool),
      h("span.gist",
        h("span.line", argumentLine(call.arguments)),
        words && h("span.reason", prose(sentence(words)), " ", place(call.rule, call.isOutdated))),
      who(call),
      h(outcome === "error" ? "span.outcome.failed" : "span.outcome", outcome && `${outcome} · ${duration(call.duration_ms)}`)),
    h("div.detail", argumentList(call.arguments), facts([
      ...origin(call), ["Risk", call.risk], ["Reason", stopped ? "stopped" : call.reason], ["Cost", call.cost_usd > 0 && dollars(call.cost_usd)],
      ["Approval", approval && h("a", { href: `/approvals/${approval.id}` },
        approval.status, approval.by.length > 0 && ` by ${approval.by.join(" and ")}`)],
      ["Repairs", call.repairs.join("; ")], ["Notes", call.notes.join("; ")],
      ["Rules", call.rules_version], ["Trace", call.trace_id],
    ])),
  ];
}

const keyOf = (item) => item.ref ?? `request ${item.seq}`;

/** A function that shows calls and refused requests in `parent`, given the version of the rules in force. */
export function callList(parent) {
  const show = keyedList(parent, keyOf, (item) => h("details.call", { "data-key": keyOf(item) }),
    (item) => (item.kind === "request" ? requestRow(item) : callRow(item)));
  return (items, rulesVersion) => show(items.map((item) => ({ ...item, isOutdated: item.rules_version !== rulesVersion })));
}
