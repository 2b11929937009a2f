import { api, live } from "./api.js";
import { Card, ending, statusPill } from "./card.js";
import { arrange, fill, h, keyedList, redraw } from "./dom.js";
import { button, count, empty, heading, pill, prose, relative } from "./parts.js";
import { Selection } from "./selection.js";

const PAGE_SIZE = 20;
const SEARCHED = { tool: "Tool", agent: "Agent", user: "User" };
const ORDERS = { oldest: "Oldest first", newest: "Newest first", riskiest: "Riskiest first" };
const PLACE = "inbox place"; // in sessionStorage, for the link back from one approval

const unlessMissing = (error) => {
  if (error.status !== 404) throw error;
  return null;
};

function endedRow(approval) {
  return h("a", { href: `/approvals/${approval.id}` },
    statusPill(approval), h("code.tool", approval.tool), h("span.line", prose(ending(approval))), relative(approval.decided_at ?? approval.expires));
}

function grantRow(approval) {
  return h("a", { href: `/approvals/${approval.id}` },
    pill("approved", "session"), h("code.tool", approval.tool), h("span.line", prose(approval.covers.join("; "))), relative(approval.expires));
}

/** A titled list that is hidden while it is empty. */
function section(title, row) {
  const list = h("ul.card.rows.ended");
  const element = h("section", { hidden: true }, h("h2.label", title), list);
  const showRows = keyedList(list, (each) => each.id, () => h("li"), row);
  return { element, show: (approvals) => { element.hidden = !approvals.length; showRows(approvals); } };
}

/** The search and the page that the address names. */
function readPlace() {
  const given = Object.fromEntries(new URLSearchParams(location.search));
  const { tool = "", agent = "", user = "" } = given;
  const order = Object.hasOwn(ORDERS, given.order) ? given.order : "";
  return { tool, agent, user, order, waiting: given.waiting === "true", page: /^[1-9]\d{0,5}$/.test(given.page) ? Number(given.page) : 1 };
}

function searchForm(place, go) {
  const suggestions = {};
  const fields = Object.entries(SEARCHED).map(([name, label]) => {
    suggestions[name] = h("datalist", { id: `names-${name}` });
    const onchange = ({ target }) => go({ [name]: target.value.trim() });
    return [h("label", label, h("input", { type: "search", list: `names-${name}`, placeholder: "Any", value: place[name], onchange })), suggestions[name]];
  });
  const order = h("select", { onchange: () => go({ order: order.value }) },
    Object.entries(ORDERS).map(([value, label]) => h("option", { value, selected: value === place.order }, label)));
  const waiting = h("input", { type: "checkbox", checked: place.waiting, onchange: () => go({ waiting: waiting.checked }) });
  return {
    element: h("div.inbox-search", { role: "search" }, fields, h("label", "Order", order), h("label.choice", waiting, "Only where the agent is still waiting")),
    suggest(names) {
      for (const name in SEARCHED) redraw(suggestions[name], names[name], (values) => values.map((value) => h("option", { value })));
    },
  };
}

export function inboxPage(main, me) {
  let place = readPlace();
  let cards = new Map();
  const list = h("div.stack");
  const pager = h("div.inbox-pager");
  const nothing = empty("done", "Nothing is waiting", "A call that needs your approval appears here as soon as it is held.");
  const noMatch = empty("search", "No waiting call matches", "Give a whole name, or a pattern such as send_*.");
  const search = searchForm(place, go);
  const selection = new Selection();
  const uncollected = section("Approved, not yet collected", endedRow);
  const grants = section("Approved for a session", grantRow);
  const decided = section("Recently decided", endedRow);
  fill(main, h("div.narrow", heading("Approvals", "Calls that wait for a person."),
    search.element, selection.elements, list, pager, uncollected.element, grants.element, decided.element));
  selection.show([]);
  sessionStorage.setItem(PLACE, location.search);

  function go(changes) {
    place = { ...place, page: 1, ...changes };
    const query = new URLSearchParams(Object.entries(place).filter(([, value]) => value && value !== 1));
    history.replaceState(null, "", location.pathname + (query.size ? `?${query}` : ""));
    sessionStorage.setItem(PLACE, location.search);
    refresh();
  }

  function pages([page, total]) {
    const turn = (label, to) => button("", label, () => { go({ page: to }); scrollTo(0, 0); });
    const last = Math.min(page * PAGE_SIZE, total);
    return total > PAGE_SIZE && [page > 1 && turn("Previous", page - 1),
      h("span.muted", `${count((page - 1) * PAGE_SIZE + 1)}–${count(last)} of ${count(total)}`), last < total && turn("Next", page + 1)];
  }

  async function fetchInbox() {
    const { page, ...query } = place;
    const inbox = await api("/approvals", { query: { ...query, limit: PAGE_SIZE, offset: (page - 1) * PAGE_SIZE } });
    const listed = new Set(inbox.pending.map((each) => each.id));
    const open = [...cards].filter(([id, card]) => card.isBusy && !listed.has(id));
    const kept = await Promise.all(open.map(async ([id, card]) =>
      (await api(`/approvals/${id}`).catch(unlessMissing)) ?? card.approval));
    const shown = [...inbox.pending];
    for (const approval of kept) shown.splice([...cards.keys()].indexOf(approval.id), 0, approval); // an open form keeps its place
    return { ...inbox, shown };
  }

  const refresh = live(fetchInbox, ({ shown, pending_total: total, ...inbox }) => {
    const lastPage = Math.max(1, Math.ceil(total / PAGE_SIZE));
    if (place.page > lastPage) return go({ page: lastPage });
    const isSearch = place.tool || place.agent || place.user || place.waiting;
    const tops = new Map([...cards.values()].map((card) => [card, card.element.offsetTop]));
    const hadFocus = list.contains(document.activeElement);
    const busy = [...cards].filter(([, card]) => card.isBusy);
    cards = new Map([...shown.map((approval) => {
      const card = cards.get(approval.id) ?? new Card(me, () => selection.show());
      card.show(approval);
      return [approval.id, card];
    }), ...busy]);
    arrange(list, cards.size ? [...cards.values()].map((card) => card.element) : [isSearch ? noMatch : nothing]);
    selection.show([...cards.values()]);
    for (const card of cards.values()) if (tops.size && tops.get(card) !== card.element.offsetTop) card.settle();
    if (hadFocus && !list.contains(document.activeElement)) list.firstChild.focus({ preventScroll: true });
    search.suggest(inbox.names);
    redraw(pager, [place.page, total], pages);
    uncollected.show(inbox.uncollected);
    grants.show(inbox.session_grants);
    decided.show(inbox.decided.filter((each) => each.status !== "approved" || each.outcome));
  }, () => 1000);
}

export function approvalPage(main, me) {
  const id = location.pathname.split("/").pop();
  const card = new Card(me);
  const holder = h("div");
  let verb = new URLSearchParams(location.search).get("confirm");
  const missing = empty("search", "No such approval", "It ended a while ago, or it is for someone else to decide.");
  fill(main, h("div.narrow", h("a.back", { href: "/approvals" + (sessionStorage.getItem(PLACE) ?? "") }, "← All approvals"), heading("Approval", h("code", id)), holder));
  live(() => api(`/approvals/${id}`).catch(unlessMissing), (approval) => {
    if (approval) card.show(approval);
    arrange(holder, [approval ? card.element : missing]);
    if (approval) card.offer(verb);
    verb = null;
  });
}
