// Deciding several approvals at once.
import { api, refreshAll } from "./api.js";
import { fill, h } from "./dom.js";
import { button, plural, prose, toast } from "./parts.js";

export class Selection {
  #cards = [];
  #all = h("input", { type: "checkbox", onchange: () => this.#chooseAll() });
  #count = h("span");
  #why = h("input", { maxlength: 1000, placeholder: "Reason, if you reject", "aria-label": "Reason for rejecting these" });
  #actions = h("fieldset.actions", this.#why,
    button(".primary", "Approve selected", () => this.#decide("approve")), button(".danger", "Reject selected", () => this.#decide("reject")));
  #bar = h("div.selection", h("label.choice", this.#all, this.#count), this.#actions);
  #errors = h("ul.error", { role: "status" });
  elements = [this.#bar, this.#errors];

  get #chosen() { return this.#cards.filter((card) => card.isChosen); }

  show(cards = this.#cards) {
    this.#cards = cards.filter((card) => card.canBeChosen);
    const { length } = this.#chosen;
    this.#bar.hidden = !this.#cards.length;
    this.#bar.classList.toggle("active", length > 0);
    this.#actions.hidden = !length;
    this.#all.checked = length > 0 && length === this.#cards.length;
    fill(this.#count, length ? `${length} selected` : "Select all on this page");
  }

  #chooseAll() {
    for (const card of this.#cards) card.isChosen = this.#all.checked;
    this.show();
  }

  async #decide(decision) {
    const chosen = this.#chosen;
    const approvals = chosen.map(({ approval: { id, revision } }) => ({ id, revision }));
    this.#actions.disabled = true;
    try {
      const { results } = await api("/approvals/decide", { method: "POST", body: { decision, approvals, why: this.#why.value.trim() || null } });
      const failed = results.filter((each) => each.error);
      const short = results.filter((each) => each.status === "pending").length;
      fill(this.#errors, failed.map(({ id, error }) => h("li", h("a", { href: `/approvals/${id}` }, id), ": ", prose(error))));
      toast(`You ${decision === "approve" ? "approved" : "rejected"} ${plural(results.length - failed.length, "call")}.`,
        short > 0 && ` Still short of approvers: ${short}.`, failed.length > 0 && ` Not decided: ${failed.length}.`);
      for (const card of chosen) card.isChosen = false;
      this.#why.value = "";
    } catch (error) {
      toast(prose(error.message));
    } finally {
      this.#actions.disabled = false;
      refreshAll();
    }
  }
}
