// A form for a call's arguments: a box for each field, or all of them as JSON.
import { fill, h } from "./dom.js";
import { stringify } from "./exact.js";
import { button } from "./parts.js";
import { escapeUnseen, hasUnseen } from "./unseen.js";

const asJson = (value, indent) => escapeUnseen(stringify(value, indent));

function box(selector, text) {
  const element = h(`textarea${selector}`, { spellcheck: "false", autocapitalize: "off", rows: Math.min(text.split("\n").length, 14) });
  element.value = text;
  return element;
}

function checked(json, what) {
  try {
    JSON.parse(json);
  } catch (error) {
    throw new Error(`${what} not valid JSON: ${error.message}`);
  }
  return json;
}

function checkedObject(json) {
  checked(json, "The arguments are");
  if (!json.trimStart().startsWith("{")) throw new Error("The arguments must be a JSON object.");
  return json;
}

function field([name, value]) {
  // A text box would hide invisible characters and lose a mix of line endings, so such text is edited as JSON.
  const newline = typeof value === "string" && value.includes("\r\n") ? "\r\n" : "\n";
  const isText = typeof value === "string" && !hasUnseen(value) && value.replace(/\r?\n/g, newline) === value;
  const input = isText ? box("", value) : box(".json", asJson(value));
  return {
    element: h("label.field", h("span", h("code", name), !isText && h("small", "JSON")), input),
    member: () => `${asJson(name)}: ${isText ? asJson(input.value.replaceAll("\n", newline)) : checked(input.value, `\`${name}\` is`)}`,
  };
}

/** `read()` gives JSON text, which is never parsed and rewritten here. It throws if that is not valid. */
export function editor(values, report) {
  const fields = Object.entries(values).map(field);
  let read = () => `{\n${fields.map((each) => "  " + each.member()).join(",\n")}\n}`;
  const element = h("div.editor", fields.map((each) => each.element), button(".link", "Edit as JSON", () => {
    try {
      const whole = box(".json", read());
      read = () => checkedObject(whole.value);
      fill(element, h("label.field", h("span", "Arguments"), whole));
      whole.focus();
    } catch (error) {
      report(error.message);
    }
  }));
  return { element, read: () => read() };
}
