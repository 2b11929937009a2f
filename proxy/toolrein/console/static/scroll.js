// Pages are drawn after they have loaded, too late for the browser to restore a position or find a fragment.

const PATIENCE_MS = 10000;
const key = () => `scroll ${location.pathname}${location.search}`;

/** Scroll to where the reader was before Back or a reload, or else to the address's fragment. */
export function keepScroll() {
  history.scrollRestoration = "manual";
  addEventListener("pagehide", () => sessionStorage.setItem(key(), scrollY));
  const isReturn = performance.getEntriesByType("navigation")[0]?.type !== "navigate";
  const top = isReturn ? Number(sessionStorage.getItem(key())) : 0;
  // The page grows in steps, so follow it until the reader takes over.
  const growth = new ResizeObserver(() =>
    top ? scrollTo(0, top) : document.getElementById(location.hash.slice(1))?.scrollIntoView());
  growth.observe(document.body);
  const stop = () => growth.disconnect();
  for (const name of ["wheel", "pointerdown", "keydown"]) addEventListener(name, stop, { once: true, passive: true });
  setTimeout(stop, PATIENCE_MS);
}
