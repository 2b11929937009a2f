// Stacked bars. Only the bars are SVG, stretched to fit; the labels are HTML and stay legible at any width.
import { h, svg } from "./dom.js";

function ceiling(largest, smallest) {
  const wanted = Math.max(largest, smallest);
  const unit = 10 ** Math.floor(Math.log10(wanted));
  return unit * [1, 2, 4, 6, 8, 10].find((step) => step * unit >= wanted);
}

/** `series` is a list of [key, label, tone]. `smallest` is the least top of the scale, and `end` a time other than now. */
export function chart({ title, points, series, format, smallest, formatTime, end, none }) {
  const total = (point) => series.reduce((sum, [key]) => sum + Number(point[key]), 0);
  const peak = Math.max(...points.map(total));
  const top = ceiling(peak, smallest);
  const bars = points.map((point, n) => {
    let y = 100;
    const words = series.map(([key, label]) => `${label} ${format(point[key])}`).join(", ");
    return svg("g", svg("title", `${formatTime(point.time)}: ${words}`),
      svg("rect.column", { x: n, y: 0, width: 1, height: 100 }),
      series.filter(([key]) => point[key] > 0).map(([key, , tone]) => {
        const height = Math.max((100 * point[key]) / top, 0.8);
        return svg(`rect.${tone}`, { x: n + 0.14, y: (y -= height), width: 0.72, height });
      }));
  });
  const lines = [0, 50, 100].map((y) => svg("line", { x1: 0, x2: points.length, y1: y, y2: y }));
  const label = `${title}: at most ${format(peak)} in one bar`;
  return h("section.card.panel",
    h("header", h("h2", title), series.length > 1 && h("ul.legend", series.map(([, name, tone]) => h(`li.${tone}`, name)))),
    h("div.chart",
      h("div.scale", [top, top / 2, 0].map((value) => h("span", format(value)))),
      svg("svg", { viewBox: `0 0 ${points.length} 100`, preserveAspectRatio: "none", role: "img", "aria-label": label }, lines, bars),
      !peak && h("p.muted.none", none || "None in this period"),
      h("div.axis", [points[0], points[points.length >> 1]].map((point) => h("span", formatTime(point.time))), h("span", end ? formatTime(end) : "now"))));
}
