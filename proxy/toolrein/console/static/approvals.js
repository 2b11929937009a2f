import { api, live } from "./api.js";
import { Card, ending } from "./card.js";
import { arrange, fill, h, keyedList } from "./dom.js";
import { empty, heading, pill, plural, prose, relative } from "./parts.js";

const unlessMissing = (error) => {
  if (error.status !== 404) throw error;
  return null;
};

function endedRow(approval) {
  return h("a", { href: `/approvals/${approval.id}` },
    pill(approval.status), h("code.tool", approval.tool), h("span.line", ending(approval)), relative(approval.decided_at ?? approval.expires));
}

function grantRow(approval) {
  return h("a", { href: `/approvals/${approval.id}` },
    pill("approved", "session"), h("code.tool", approval.tool), h("span.line", prose(approval.covers.join("; "))), relative(approval.expires));
}

export function inboxPage(main, me) {
  const list = h("div.stack");
  const more = h("p.muted.more");
  const nothing = empty("done", "Nothing is waiting", "A call that needs your approval appears here as soon as it is held.");
  const endedList = h("ul.card.rows.ended");
  const endedSection = h("section", { hidden: true }, h("h2.label", "Recently decided"), endedList);
  const showEnded = keyedList(endedList, (each) => each.id, () => h("li"), endedRow);
  const grantList = h("ul.card.rows.ended");
  const grantSection = h("section", { hidden: true }, h("h2.label", "Approved for a session"), grantList);
  const showGrants = keyedList(grantList, (each) => each.id, () => h("li"), grantRow);
  fill(main, h("div.narrow", heading("Approvals", "Calls that wait for a person, oldest first."), list, more, grantSection, endedSection));

  let cards = new Map();
  async function fetchInbox() {
    const inbox = await api("/approvals");
    const listed = new Set(inbox.pending.map((each) => each.id));
    const open = [...cards].filter(([id, card]) => card.isBusy && !listed.has(id));
    const kept = await Promise.all(open.map(async ([id, card]) =>
      (await api(`/approvals/${id}`).catch(unlessMissing)) ?? card.approval));
    return { ...inbox, shown: [...inbox.pending, ...kept].sort((a, b) => a.created.localeCompare(b.created)) };
  }

  live(fetchInbox, ({ shown, pending, pending_total: total, decided, session_grants: grants }) => {
    const tops = new Map([...cards.values()].map((card) => [card, card.element.offsetTop]));
    const hadFocus = list.contains(document.activeElement);
    const busy = [...cards].filter(([, card]) => card.isBusy);
    cards = new Map([...shown.map((approval) => {
      const card = cards.get(approval.id) ?? new Card(me);
      card.show(approval);
      return [approval.id, card];
    }), ...busy]);
    arrange(list, cards.size ? [...cards.values()].map((card) => card.element) : [nothing]);
    for (const card of cards.values()) if (tops.size && tops.get(card) !== card.element.offsetTop) card.settle();
    if (hadFocus && !list.contains(document.activeElement)) list.firstChild.focus({ preventScroll: true });
    fill(more, total > pending.length && `And ${plural(total - pending.length, "newer call")}.`);
    endedSection.hidden = !decided.length;
    showEnded(decided);
    grantSection.hidden = !grants.length;
    showGrants(grants);
  }, () => 1000);
}

export function approvalPage(main, me) {
  const id = location.pathname.split("/").pop();
  const card = new Card(me);
  const holder = h("div");
  const missing = empty("search", "No such approval", "It ended a while ago, or it is for someone else to decide.");
  fill(main, h("div.narrow", h("a.back", { href: "/approvals" }, "← All approvals"), heading("Approval", h("code", id)), holder));
  live(() => api(`/approvals/${id}`).catch(unlessMissing), (approval) => {
    if (approval) card.show(approval);
    arrange(holder, [approval ? card.element : missing]);
  });
}
