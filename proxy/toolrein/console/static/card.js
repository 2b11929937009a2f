// One approval. While someone edits or rejects, news is announced and their form is left alone.
import { api, refreshAll } from "./api.js";
import { fill, h, redraw } from "./dom.js";
import { editor } from "./editor.js";
import { argumentList, button, facts, pill, place, prose, relative, sentence, sessionLink, toast } from "./parts.js";

const SETTLE_MS = 700;

export function ending(approval) {
  if (approval.status === "expired") return approval.decided_at ? "Approved, but not used in time" : "Nobody decided in time";
  if (approval.status === "rejected") {
    return `Rejected by ${approval.rejected_by}` + (approval.rejection_reason ? `: ${approval.rejection_reason}` : "");
  }
  const fate = { released: "released", refused: "then refused by the rules" }[approval.outcome] ?? "not yet collected by the agent";
  const how = approval.revision ? "Edited and approved" : approval.scope === "session" ? "Approved for the session" : "Approved";
  const revoked = approval.revoked_by ? `. ${approval.revoked_by} has revoked the session's grant` : "";
  return `${how} by ${approval.approved_by.join(" and ")}, ${fate}${revoked}`;
}

const covered = ({ covers }) => h("ul.covers", covers.map((each) => h("li", prose(each))));

function summary(approval) {
  const { id, tool, risk, status, agent, user, task, why, rule, request } = approval;
  return [
    h("header",
      h("h2", h("a", { href: `/approvals/${id}` }, tool)), pill(risk, `${risk} risk`), status !== "pending" && pill(status),
      h("span.when", "held ", relative(approval.created), status === "pending" && [" · expires ", relative(approval.expires)])),
    h("p.why", prose(why.map(sentence).join(" ")), " ", place(rule)),
    facts([["Agent", agent], ["User", user], ["Task", task], ["Session", sessionLink(approval)]]),
    request && h("figure.request", h("figcaption", "The user asked"), h("blockquote", request)),
  ];
}

export class Card {
  #summary = h("div");
  #body = h("div.body");
  #message = h("p.error", { role: "alert" });
  #footer = h("footer");
  #form = null; // the approval as it was when a form was opened
  #sending = false;
  #settling;
  element = h("article.card.approval", { tabindex: "-1" }, this.#summary, this.#body, this.#message, this.#footer);

  constructor(me) { this.me = me; }

  get isBusy() { return this.#form !== null; }

  show(approval) {
    const before = this.approval;
    this.approval = approval;
    if (JSON.stringify(before) === JSON.stringify(approval)) return;
    if (!this.#form) {
      this.#rest();
      if (before) this.settle();
    } else if (approval.status !== "pending") {
      this.#say(`This has ended meanwhile. ${sentence(ending(approval))}`);
    } else if (approval.revision !== this.#form.revision) {
      this.#say("Someone else has edited this call meanwhile. Cancel to see their version.");
    }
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
    redraw(this.#summary, approval, summary);
    fill(this.#body, argumentList(approval.arguments));
    if (approval.status !== "pending") return fill(this.#footer, h("p", sentence(ending(approval))), this.#grant());
    if (approval.cannot_decide) return fill(this.#footer, h("p.muted", approval.cannot_decide));
    const hasVoted = voters.includes(this.me.name);
    const approve = (event) => event.target.hasAttribute("aria-disabled") || this.#send("approve", () => ({ revision }));
    fill(this.#footer,
      h("div.actions",
        !hasVoted && button(".primary", "Approve", approve),
        approval.covers.length > 0 && button(".session", "Approve for the session", () => this.#forSession()),
        button(".edit", "Edit", () => this.#edit()),
        button(".danger", "Reject", () => this.#reject())),
      needed > 1 && h("p.votes",
        Array.from({ length: needed }, (_, n) => h(n < voters.length ? "i.given" : "i")),
        voters.length ? `${voters.length} of ${needed}: approved by ${voters.join(" and ")}` : `Needs ${needed} approvers`,
        revision > 0 && ", with edits"));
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
    const hint = needed > 1 ? "The others must approve an edit again." : "The rules judge an edit again.";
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
      h("div.actions", button(".danger", "Revoke", () => this.#send("revoke", () => ({})))),
    ];
  }

  #reject() {
    const why = h("input", { maxlength: 1000, placeholder: "Optional" });
    const content = [argumentList(this.approval.arguments), h("label.field.reason", h("span", "Reason"), why)];
    const send = () => this.#send("reject", () => ({ why: why.value.trim() || null }));
    this.#open(content, h("button.primary.danger", "Reject the call"), "The model is told your reason.", send, ".danger");
  }

  async #send(verb, body) {
    if (this.#sending) return;
    this.#sending = true;
    try {
      this.approval = await api(`/approvals/${this.approval.id}/${verb}`, { method: "POST", body: body() });
      this.#rest();
      this.element.focus({ preventScroll: true });
      const { tool, status } = this.approval;
      const done = verb === "revoke" ? "You revoked the grant for " : `You ${status} `;
      toast(status === "pending" ? "Your approval is recorded for " : done, h("code", tool));
    } catch (error) {
      this.#say(error.message);
      if (!this.#form) toast(prose(error.message));
    } finally {
      this.#sending = false;
      refreshAll();
    }
  }
}
