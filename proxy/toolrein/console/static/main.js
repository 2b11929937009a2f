// The frame around every page: signing in, navigation and banners.
import { activityPage } from "./activity.js";
import { api, connection, live } from "./api.js";
import { approvalPage, inboxPage } from "./approvals.js";
import { fill, h, redraw } from "./dom.js";
import { overviewPage } from "./overview.js";
import { button, empty, pill, site, toast } from "./parts.js";
import { keepScroll } from "./scroll.js";
import { sessionPage } from "./session.js";
import { sessionsPage } from "./sessions.js";
import { switchWords, switchesPage } from "./switches.js";

const main = document.querySelector("main");
const SECTIONS = [
  ["Approvals", "/approvals", () => true],
  ["Activity", "/activity", () => true],
  ["Sessions", "/sessions", () => true],
  ["Overview", "/overview", (me) => me.sees_everyone],
  ["Switches", "/switches", () => true],
];
const PAGES = {
  "/approvals": inboxPage, "/activity": activityPage, "/activity/session": sessionPage,
  "/sessions": sessionsPage, "/overview": overviewPage, "/switches": switchesPage,
};
const path = location.pathname === "/" ? "/approvals" : location.pathname;
const page = PAGES[path] ?? (/^\/approvals\/[^/]+$/.test(path) ? approvalPage : notFoundPage);

function notFoundPage() {
  fill(main, empty("search", "There is no such page", "Check the address, or go to ", h("a", { href: "/" }, "the approvals"), "."));
}

async function signInPage(problem) {
  const { url, provider } = await api("/sign-in").catch(() => ({}));
  const token = h("input", { id: "token", type: "password", required: true, autocomplete: "current-password" });
  const error = h("p.error", { role: "alert" }, problem);
  async function onsubmit(event) {
    event.preventDefault();
    try {
      await api("/sign-in", { method: "POST", body: { token: token.value } });
      await start();
    } catch (failure) {
      fill(error, failure.message);
    }
  }
  document.title = "Sign in · toolrein";
  const byProvider = url && h("a.button", { href: `${url}?${new URLSearchParams({ next: location.pathname + location.search })}` }, `Continue with ${provider}`);
  fill(main, h("form.card.sign-in", { onsubmit },
    h("h1", "Sign in"), byProvider,
    h("p.muted", url ? "Or paste" : "Paste", " your approver token, or open the link that ", h("code", "toolrein serve"), " printed."),
    h("label", { for: "token" }, "Token"), token, error, h(url ? "button" : "button.primary", "Sign in")));
  (byProvider || token).focus();
}

function frame(me) {
  const waiting = h("span.count");
  const [section] = page === notFoundPage ? ["Not found"] : SECTIONS.find(([, href]) => (page === sessionPage ? "/sessions" : path).startsWith(href));
  fill(document.querySelector("nav"), SECTIONS.filter(([, , shown]) => shown(me)).map(([name, href]) =>
    h("a", { href, "aria-current": name === section && "page" }, name, href === "/approvals" && waiting)));
  const signOut = () =>
    api("/sign-out", { method: "POST" }).then(() => location.reload(), (failure) => toast(failure.message));
  fill(document.querySelector(".who"), h("span.line", me.name), me.is_read_only && pill("plain", "viewer"), button(".quiet", "Sign out", signOut));

  const [trouble, standing] = [h("div"), h("div")];
  fill(document.querySelector(".banners"), trouble, standing);
  const failures = new Map();
  connection.addEventListener("change", ({ detail: { source, failure } }) => {
    failures.set(source, failure);
    const { status, message } = [...failures.values()].find(Boolean) ?? {};
    redraw(trouble, [status, message], () => {
      // Not a redirect: whatever is being typed stays on the page.
      if (status === 401) return h("p.banner.bad", "You are signed out. ", button(".link", "Sign in again", () => location.reload()));
      return message && h("p.banner.wait", message, status === 0 && " What you see may be out of date; trying again.");
    });
  });
  live(() => api("/status"), ({ pending, ...status }) => {
    fill(waiting, pending || "");
    document.title = `${pending ? `(${pending}) ` : ""}${section} · toolrein`;
    redraw(standing, status, () => banners(status, me));
  }, () => 2000);
}

function stopsBanner(stops, mode) {
  const link = h("a", { href: "/switches" }, "See the switches");
  const switches = stops.length > 1 ? `${stops.length} stop switches are on` : "A stop switch is on";
  if (mode === "shadow") return h("p.banner.wait", switches, ", but in shadow mode calls still run. ", link);
  return h("p.banner.bad", stops.length > 1 ? switches : switchWords(stops[0]), ". ", link);
}

function banners({ stops, mode, rules_valid }, me) {
  return [
    stops.length > 0 && path !== "/switches" && stopsBanner(stops, mode),
    !rules_valid && h("p.banner.wait", "The last edit of the rules was not loaded, so the earlier rules still apply. ",
      me.sees_everyone ? h("a", { href: "/overview#rules" }, "See the error") : "The admin can see the error."),
    mode === "shadow" && h("p.banner.plain", "Shadow mode: verdicts are recorded, and not enforced."),
  ];
}

async function start() {
  const token = new URLSearchParams(location.hash.slice(1)).get("token");
  let me;
  try {
    if (token) {
      history.replaceState(null, "", location.pathname + location.search);
      await api("/sign-in", { method: "POST", body: { token } });
    }
    me = await api("/me");
  } catch (failure) {
    return signInPage(token || failure.status !== 401 ? failure.message : "");
  }
  site.hasSignIn = me.has_sign_in;
  frame(me);
  page(main, me);
  keepScroll();
}

// A sign-in link opened in a tab that is already here changes only the fragment.
addEventListener("hashchange", () => location.hash.includes("token=") && location.reload());
start();
