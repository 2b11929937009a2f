import { api, live, refreshAll } from "./api.js";
import { fill, h, keyedList, redraw } from "./dom.js";
import { button, clock, empty, heading, pill, prose, relative } from "./parts.js";

const REFRESH_MS = 4000;
const named = ({ scope, name }) => (scope === "all" ? "everything" : [`the ${scope} `, h("code", name)]);
const subject = ({ scope, name }) => (scope === "all" ? "Everything" : [`The ${scope} `, h("code", name)]);
const listed = (stops) => stops.map((stop, n) => [n > 0 && (n === stops.length - 1 ? " and " : ", "), named(stop)]);

/** Only the switches' own page knows whether a tool's name matches anything. */
export const switchWords = (stop) => (stop.scope === "tool" ? ["The stop switch for ", named(stop), " is on"] : stoppedWords(stop));

const stoppedWords = (stop) =>
  [subject(stop), stop.enforced ? " is stopped" : " would be stopped, but still runs in shadow mode"];

/** What a switch really did: a banner's tone, and its words. */
function outcome(body, { enforced, changed, warning, still_stopped_by: whole, partly_stopped_by: part }) {
  if (body.stopped) {
    if (warning) return ["wait", "The switch for ", named(body), " is on, but may stop nothing. See its warning below."];
    if (!enforced) return ["wait", stoppedWords({ ...body, enforced }), "."];
    return ["plain", subject(body), changed ? " is stopped." : " was already stopped."];
  }
  const off = ["The switch for ", named(body), changed ? " is off" : " was already off"];
  if (!enforced) return ["plain", off, ". In shadow mode it stopped nothing."];
  if (whole.length) return ["wait", off, ", but it is still stopped by the switch for ", listed(whole), "."];
  if (part.length) return ["wait", off, ". Still stopped: ", listed(part), "."];
  return ["plain", subject(body), " runs again."];
}

function stopForm(set) {
  const choices = h("datalist", { id: "stoppable" });
  const name = h("input", { name: "name", list: choices.id, required: true, autocapitalize: "off", autocomplete: "off", onfocus: loadNames });
  const nameField = h("label", "Name", name);
  const scope = h("select", { name: "scope", onchange: adapt },
    h("option", { value: "tool" }, "A tool, or a glob"), h("option", { value: "agent" }, "An agent"), h("option", { value: "all" }, "Everything"));
  const why = h("input", { name: "why", placeholder: "For the audit log", autocomplete: "off" });
  const submit = h("button.primary.danger");
  let names = {};
  async function loadNames() {
    names = await api("/switches/names").catch(() => names); // a stop must work without them
    adapt();
  }
  function adapt() {
    name.disabled = nameField.hidden = scope.value === "all";
    redraw(submit, scope.value, () => (name.disabled ? "Stop everything" : `Stop the ${scope.value}`));
    redraw(choices, names[`${scope.value}s`] ?? [], (known) => known.map((value) => h("option", { value })));
  }
  async function onsubmit(event) {
    event.preventDefault();
    const body = { scope: scope.value, name: name.disabled ? "" : name.value.trim(), stopped: true, why: why.value.trim() || null };
    if (await set(body)) name.value = why.value = "";
  }
  adapt();
  return h("form.card.panel", { onsubmit },
    h("div.stop-form", h("label", "What to stop", scope), nameField, h("label", "Reason", why), submit), choices);
}

function stopRow(stop, set) {
  const { scope, name, why, warning, enforced } = stop;
  const suggestion = (meant) => button("", ["Stop ", h("code", meant)], () => set({ scope, name: meant, stopped: true, why }));
  return [
    warning ? pill("pending", "no match") : enforced ? pill("denied", "stopped") : pill("shadow", "not enforced"),
    h("div", h("p", subject(stop), !enforced && " still runs: shadow mode"),
      h("p.muted", `By ${stop.by}, `, relative(stop.time), why && `: ${why}`)),
    set && button("", "Resume", () => set({ scope, name, stopped: false })),
    warning && h("div.banner.wait.stop-warning", h("p", prose(warning.message)), set && warning.suggestions.map(suggestion)),
  ];
}

function historySection() {
  const list = h("div.card.rows.switch-history");
  const older = button("", "Show older", () => {
    pages += 1;
    refresh();
  });
  const section = h("section.stack", { hidden: true, "aria-label": "History" }, h("h2", "History"), list, older);
  const show = keyedList(list, (event) => String(event.seq), () => h("div.event"), (event) => [
    clock(event.time),
    h("div", h("p", h("strong", event.by), event.stopped ? " stopped " : " resumed ", named(event)), event.why && h("p.muted", event.why)),
  ]);
  let pages = 1;
  async function load() {
    const events = [];
    let before;
    for (let n = 0; n < pages && before !== null; n++) {
      const page = await api("/switches/history", { query: { before } });
      events.push(...page.events);
      before = page.before;
    }
    return { events, before };
  }
  const refresh = live(load, ({ events, before }) => {
    section.hidden = !events.length;
    older.hidden = before === null;
    show(events);
  }, () => REFRESH_MS);
  return section;
}

export function switchesPage(main, me) {
  const [said, nothing, list] = [h("div.switch-outcome", { role: "status" }), h("div"), h("ul.card.rows.stops", { hidden: true })];
  async function set(body) {
    try {
      const [tone, ...words] = outcome(body, await api("/switches", { method: "PUT", body }));
      fill(said, h(`p.banner.${tone}`, words));
      refreshAll();
      return true;
    } catch (failure) {
      fill(said, h("p.banner.bad", { role: "alert" }, prose(failure.message)));
      return false;
    } finally {
      said.scrollIntoView({ block: "nearest" });
    }
  }
  const showStops = keyedList(list, (stop) => `${stop.scope}/${stop.name}`, () => h("li"), (stop) => stopRow(stop, me.is_admin && set));
  fill(main, h("div.narrow", heading("Stop switches", "A switch works at once, is audited, and stays on across restarts."),
    h("div.stack", me.is_admin ? stopForm(set) : h("p.banner.plain", "Only an admin can throw a switch."),
      said, list, nothing, historySection())));
  const running = empty("pulse", "Nothing is stopped", "The rules alone decide what runs.");
  live(() => api("/switches"), ({ stops }) => {
    list.hidden = !stops.length;
    nothing.hidden = !list.hidden;
    showStops(stops);
    fill(nothing, !stops.length && running);
  }, () => REFRESH_MS);
}
