// One approval. While someone edits or rejects, news is announced and their form is left alone.
import { api, refreshAll } from "./api.js";
import { fill, h, redraw } from "./dom.js";
import { editor } from "./editor.js";
import { stringify } from "./exact.js";
import { argumentList, button, facts, pill, place, plural, prose, relative, sentence, sessionLink, toast, userName } from "./parts.js";

const SETTLE_MS = 700;

const names = (people) => people.join(" and ");

export const statusPill = ({ status, outcome }) => (outcome === "refused" ? pill("denied", "refused") : pill(status));

export function ending(approval) {
  const earlier = approval.approved_by.length ? ` (after approval by ${names(approval.approved_by)})` : "";
  if (approval.status === "expired") return approval.decided_at ? "Approved, but not used in time" : `Nobody decided in time${earlier}`;
  if (approval.status === "rejected") {
    return `Rejected by ${approval.rejected_by}` + (approval.rejection_reason ? `: ${approval.rejection_reason}` : "") + earlier;
  }
  const refused = approval.refusal ? `then refused: ${approval.refusal}` : "then refused by the rules";
  const fate = { released: "released", refused }[approval.outcome] ?? "not yet collected by the agent";
  const how = approval.revision ? "Edited and approved" : approval.scope === "session" ? "Approved for the session" : "Approved";
  const revoked = approval.revoked_by ? `. ${approval.revoked_by} has revoked the session's grant` : "";
  return `${how} by ${names(approval.approved_by)}, ${fate}${revoked}`;
}

const covered = ({ covers }) => h("ul.covers", covers.map((each) => h("li", prose(each))));

function votes({ approved_by: voters, void_votes: lost, needed, revision }) {
  return (needed > 1 || lost.length > 0) && h("p.votes",
    Array.from({ length: needed }, (_, n) => h(n < voters.length ? "i.given" : "i")),
    voters.length ? `${voters.length} of ${needed}: approved by ${names(voters)}` : `Needs ${plural(needed, "approver")}`,
    revision > 0 && ", with edits", lost.length > 0 && `. The approval by ${names(lost)} no longer counts.`);
}

function changes({ by, before, after }) {
  const side = (tag, values, name) => (Object.hasOwn(values, name) ? h(tag, stringify(values[name])) : h("span.muted", "absent"));
  return h("figure.changes", h("figcaption", `${by} changed`), h("ul", Object.keys({ ...before, ...after }).map((name) =>
    h("li", h("code", name), " from ", side("del", before, name), " to ", side("ins", after, name)))));
}

function summary(approval, choice) {
  const { id, tool, risk, status, agent, task, why, rule, request, repeats, unreachable } = approval;
  return [
    h("header",
      choice, h("h2", h("a", { href: `/approvals/${id}` }, tool)), pill(risk, `${risk} risk`),
      status !== "pending" ? statusPill(approval) : approval.agent_waiting && pill("pending", "agent is waiting"),
      h("span.when", "held ", relative(approval.created), status === "pending" && [" · expires ", relative(approval.expires)])),
    h("p.why", prose(why.map(sentence).join(" ")), " ", place(rule)),
    repeats && h("p.banner.wait", "The same call was released ", relative(repeats.released), ", as ",
      h("a", { href: `/approvals/${repeats.id}` }, repeats.id), ". Approving this runs it again."),
    unreachable && h("p.banner.bad", unreachable),
    facts([["Agent", agent], ["User", userName(approval)], ["Task", task], ["Session", sessionLink(approval)]]),
    request && h("figure.request", h("figcaption", "The user asked"), h("blockquote", request)),
    approval.edits.map(changes),
  ];
}

export class Card {
  #summary = h("div");
  #body = h("div.body");
  #message = h("p.error", { role: "alert" });
  #footer = h("footer");
  #form = null; // the approval as it was when a form was opened
  #sending = new Set(); // verbs: a Reject must be able to overtake a slow Approve
  #choice;
  #settling;
  element = h("article.card.approval", { tabindex: "-1" }, this.#summary, this.#body, this.#message, this.#footer);

  /** With `onChoice`, the card has a box that selects it. */
  constructor(me, onChoice) {
    this.me = me;
    this.#choice = onChoice && h("input.choice", { type: "checkbox", "aria-label": "Select this call", onchange: onChoice });
  }

  get canBeChosen() { return this.approval.status === "pending" && !this.approval.cannot_decide; }

  get isChosen() { return this.#choice.checked; }

  set isChosen(checked) { this.#choice.checked = checked; }

  get isBusy() { return this.#form !== null; }

  show(approval) {
    const before = this.approval;
    this.approval = approval;
    if (JSON.stringify(before) === JSON.stringify(approval)) return;
    if (this.#choice && before?.revision !== approval.revision) this.isChosen = false; // it was another call that was chosen
    if (!this.#form) {
      this.#rest();
      if (before) this.settle();
    } else if (approval.status !== "pending") {
      this.#say(`This has ended meanwhile. ${sentence(ending(approval))}`);
    } else if (approval.revision !== this.#form.revision) {
      this.#say("Someone else has edited this call meanwhile. Cancel to see their version.");
    }
  }

  /** For a link from a chat card. It only prepares the decision, which takes a click here. */
  offer(verb) {
    if (!this.canBeChosen) return;
    if (verb === "reject") this.#reject();
    if (verb === "approve") this.#footer.querySelector(".primary")?.focus();
  }

  /** A click meant for what was here a moment ago must not decide this. */
  settle() {
    if (this.#form) return;
    const buttons = this.#footer.querySelectorAll("button");
    buttons.forEach((each) => each.setAttribute("aria-disabled", "true"));
    clearTimeout(this.#settling);
    this.#settling = setTimeout(() => buttons.forEach((each) => each.removeAttribute("aria-disabled")), SETTLE_MS);
  }

  #say(words) { fill(this.#message, prose(words)); }

  #rest() {
    const { approval } = this;
    const { approved_by: voters, needed, revision } = approval;
    this.#form = null;
    this.#say("");
    redraw(this.#summary, approval, () => summary(approval, this.canBeChosen && this.#choice));
    fill(this.#body, argumentList(approval.arguments));
    if (approval.status !== "pending") return fill(this.#footer, h(approval.outcome === "refused" ? "p.refused" : "p", prose(sentence(ending(approval)))), this.#grant());
    if (approval.cannot_decide) return fill(this.#footer, h("p.muted", approval.cannot_decide), votes(approval));
    const reject = button(".danger", "Reject", () => this.#reject());
    if (approval.cannot_approve) return fill(this.#footer, h("div.actions", reject), h("p.muted", approval.cannot_approve), votes(approval));
    const hasVoted = approval.has_voted && voters.length < needed;
    const approve = (event) => event.target.hasAttribute("aria-disabled") || this.#send("approve", () => ({ revision }));
    fill(this.#footer,
      h("div.actions",
        !hasVoted && button(".primary", "Approve", approve),
        approval.covers.length > 0 && button(".session", "Approve for the session", () => this.#forSession()),
        button(".edit", "Edit", () => this.#edit()),
        reject),
      votes(approval));
  }

  #open(content, submit, hint, send, opener) {
    this.#form = this.approval;
    const cancel = () => {
      this.#rest();
      (this.#footer.querySelector(opener) ?? this.element).focus();
    };
    const id = `form-${this.approval.id}`;
    const onsubmit = (event) => { event.preventDefault(); send(); };
    fill(this.#body, h("form", { id, onsubmit }, content));
    submit.setAttribute("form", id);
    fill(this.#footer, h("div.actions", submit, button("", "Cancel", cancel)), h("p.muted", hint));
    (this.#body.querySelector("textarea, input, button") ?? this.#footer.querySelector("button:last-child")).focus();
  }

  #edit() {
    const { revision, needed } = this.approval;
    const { element, read } = editor(this.approval.arguments, (words) => this.#say(words));
    const hint = needed > 1 ? "The others must approve an edit again." : "The rules check an edit first.";
    const send = () => this.#send("approve", () => `{"revision": ${revision}, "arguments": ${read()}}`);
    this.#open(element, h("button.primary", "Approve with edits"), `${hint} A hidden value that you leave alone is kept.`, send, ".edit");
  }

  #forSession() {
    const { revision, expires } = this.approval;
    const content = [argumentList(this.approval.arguments), h("p", "This session will not ask again about:"), covered(this.approval)];
    const send = () => this.#send("approve", () => ({ revision, scope: "session" }));
    this.#open(content, h("button.primary", "Approve these"), ["It ends ", relative(expires), ", or when you revoke it."], send, ".session");
  }

  #grant() {
    const { scope, covers, expires } = this.approval;
    return scope === "session" && covers.length > 0 && new Date(expires) > Date.now() && [
      h("p.muted", "This session does not ask about the following. That ends ", relative(expires), "."), covered(this.approval),
      (this.me.is_admin || !this.approval.cannot_decide) && h("div.actions", button(".danger", "Revoke", () => this.#send("revoke", () => ({})))),
    ];
  }

  #reject() {
    const why = h("input", { maxlength: 1000, placeholder: "Optional" });
    const content = [argumentList(this.approval.arguments), h("label.field.reason", h("span", "Reason"), why)];
    const send = () => this.#send("reject", () => ({ why: why.value.trim() || null }));
    this.#open(content, h("button.primary.danger", "Reject the call"), "The model is told your reason.", send, ".danger");
  }

  async #send(verb, body) {
    if (this.#sending.has(verb)) return toast("Your last decision is still on its way.");
    this.#sending.add(verb);
    const form = this.#form;
    try {
      const decided = await api(`/approvals/${this.approval.id}/${verb}`, { method: "POST", body: body() });
      if (this.#form && this.#form !== form) {
        this.show(decided); // a form that was opened meanwhile stays
      } else {
        this.approval = decided;
        this.#rest();
        this.element.focus({ preventScroll: true });
      }
      const { tool, status } = decided;
      const done = verb === "revoke" ? "You revoked the grant for " : `You ${status} `;
      toast(status === "pending" ? "Your approval is recorded for " : done, h("code", tool));
    } catch (error) {
      const words = verb === "reject" && error.status === 409 ? `Your rejection came too late. ${error.message}` : error.message;
      this.#say(words);
      if (!this.#form || verb === "reject") toast(prose(words));
    } finally {
      this.#sending.delete(verb);
      refreshAll();
    }
  }
}
