// Small pieces that several pages share.
import { fill, h, svg } from "./dom.js";
import { isContainer, stringify } from "./exact.js";

export const count = (n) => Number(n).toLocaleString("en-US");
export const plural = (n, noun) => `${count(n)} ${noun}${n === 1 ? "" : "s"}`;
export const sentence = (text) => text.charAt(0).toUpperCase() + text.slice(1) + (/[.!?。]$/.test(text) ? "" : ".");

export function dollars(amount) {
  const usd = Number(amount);
  if (usd > 0 && usd < 0.0001) return "<$0.0001";
  return "$" + usd.toLocaleString("en-US", { minimumFractionDigits: 2, maximumFractionDigits: usd < 1 ? 4 : 2 });
}

export function duration(ms) {
  if (ms < 1000) return `${Math.round(ms)} ms`;
  return ms < 60000 ? `${(ms / 1000).toFixed(1)} s` : span(ms / 1000);
}

function span(seconds) {
  if (seconds < 90) return `${Math.max(1, Math.round(seconds))} s`;
  if (seconds < 5400) return `${Math.round(seconds / 60)} min`;
  return seconds < 172800 ? `${Math.round(seconds / 3600)} h` : `${Math.round(seconds / 86400)} days`;
}

const stamp = (selector, iso) => h(selector, { datetime: iso, title: new Date(iso).toLocaleString() });

function tick(element) {
  const seconds = (Date.now() - new Date(element.dateTime)) / 1000;
  const words = seconds < -5 ? `in ${span(-seconds)}` : seconds < 45 ? "just now" : `${span(seconds)} ago`;
  return element.textContent === words ? element : fill(element, words);
}
setInterval(() => document.querySelectorAll("time.relative").forEach(tick), 5000);

export const relative = (iso) => tick(stamp("time.relative", iso));

export function clock(iso) {
  const moment = new Date(iso);
  const isToday = moment.toDateString() === new Date().toDateString();
  const parts = isToday ? { second: "2-digit" } : { month: "short", day: "numeric" };
  const words = moment.toLocaleString("en-US", { hour: "2-digit", minute: "2-digit", hourCycle: "h23", ...parts });
  return fill(stamp("time", iso), words.replace(/\s/g, " "));
}

/** An ISO 8601 time, UTC unless it has an offset, as the value of a `datetime-local` input. */
export function localTime(iso = "") {
  const moment = new Date(/T[\d:.]+$/.test(iso) ? `${iso}Z` : iso);
  return isNaN(moment) ? "" : new Date(moment - moment.getTimezoneOffset() * 60000).toISOString().slice(0, 16);
}

/** A reason code in words. The log gives a stop the reason of a ban, and only a ban comes from a rule. */
export const reasonWords = (reason, rule) => (reason === "banned" && !rule ? "stopped" : reason?.replaceAll("_", " "));

const TONES = {
  allowed: "good", approved: "good", denied: "bad", rejected: "bad", pending: "wait", high: "wait", critical: "bad",
};
export const pill = (word, label = word) => h(`span.pill.${TONES[word] ?? "plain"}`, label);

/** Our messages mark names with backticks. */
export const prose = (text) => text.split(/`([^`]+)`/).map((part, n) => (n % 2 ? h("code", part) : part));

/** A rule's file and line. With `isOutdated`, the line may now hold another rule. */
export const place = (rule, isOutdated = false) => rule && [
  h("code.place", { title: "The rule's file and line" }, rule),
  isOutdated && h("span.outdated", " (the rules have changed since)"),
];

/** A verified user's session id ends in a digest of their name, which tells a reader nothing. */
export const sessionLink = ({ agent, session, user_verified: isVerified }) =>
  h("a", { href: "/activity/session?" + new URLSearchParams({ agent, session }), title: session },
    isVerified ? session.replace(/~u[0-9a-f]{20}$/, "") : session);

/** Without an identity provider no user is verified, so the pages do not say it of each. */
export const site = { hasSignIn: false };

export const userName = ({ user, user_verified: isVerified }) => user && [
  user, " ",
  isVerified ? h("span.pill.good", { title: "A token from the identity provider named this user" }, "verified")
    : site.hasSignIn && h("span.pill.plain", { title: "The client gave this name, and nothing checked it" }, "not verified"),
];

export const facts = (pairs) =>
  h("dl.facts", pairs.filter(([, value]) => value).map(([name, value]) => h("div", h("dt", name), h("dd", value))));

function argumentValue(value) {
  if (typeof value === "string" && value.trim()) return h("span.text", value);
  const isTexts = Array.isArray(value) && value.length && value.every((each) => typeof each === "string" && each);
  return isTexts ? h("ul.chips", value.map((each) => h("li", each))) : h("code.json", stringify(value));
}

export function argumentList(values) {
  const entries = Object.entries(values);
  if (!entries.length) return h("p.muted", "No arguments.");
  return h("dl.arguments", entries.map(([name, value]) => h("div", h("dt", name), h("dd", argumentValue(value)))));
}

export function argumentLine(values) {
  const short = (value) => (typeof value === "string" ? value : stringify(value)).slice(0, 160).replace(/[ \n\t]+/g, " ");
  return Object.entries(values).slice(0, 6).map(([name, value]) =>
    [h("span.name", name), " ", isContainer(value) && value.length === 1 ? short(value[0]) : short(value), " "]);
}

export const heading = (title, lead, ...extras) =>
  h("div.heading", h("div", h("h1", title), h("p.muted", lead)), extras);

const ICONS = { done: "m5 12.5 4.5 4.5L19 7.5", pulse: "M3 12h4l3-7 4 14 3-7h4", search: "M16 16l5 5M4 11a7 7 0 1 0 14 0 7 7 0 1 0-14 0" };

export const empty = (icon, title, ...words) =>
  h("div.empty", svg("svg", { viewBox: "0 0 24 24", "aria-hidden": "true" }, svg("path", { d: ICONS[icon] })),
    h("h2", title), h("p.muted", words));

export const button = (selector, label, onclick) => h(`button${selector}`, { type: "button", onclick }, label);

export function toast(...words) {
  const element = h("p", words);
  fill(document.querySelector(".toasts"), element);
  setTimeout(() => element.remove(), 5000);
}

export const tiles = (pairs) => h("dl.tiles", pairs.map(([name, value]) => h("div.card", h("dt", name), h("dd", value))));
