// Characters that a reader cannot see, or that change the direction of text.

// Controls, formatting and direction marks, odd spaces, variation selectors and blank letters.
// No-break and ideographic spaces are ordinary typography.
const UNSEEN = /[[\p{C}\p{Z}\p{Default_Ignorable_Code_Point}\u2800]--[ \n\t\u00a0\u202f\u3000]]/v;
// They are harmless as part of a line ending or of a standard emoji, which leaves no room for a hidden message.
const IN_CONTEXT = new RegExp(String.raw`\r\n|\p{Emoji_Presentation}\ufe0f(?!\u200d)|\p{RGI_Emoji}|(${UNSEEN.source})`, "gv");

/** The text in parts, where each odd one is an unseen character. */
export function splitUnseen(text) {
  if (!UNSEEN.test(text)) return [text];
  const parts = [];
  let start = 0;
  for (const { 1: char, index } of text.matchAll(IN_CONTEXT)) {
    if (!char) continue;
    parts.push(text.slice(start, index), char);
    start = index + char.length;
  }
  return [...parts, text.slice(start)];
}

export const hasUnseen = (text) => splitUnseen(text).length > 1;

const escaped = (char) => char.split("").map((unit) => "\\u" + unit.charCodeAt(0).toString(16).padStart(4, "0")).join("");

export const escapeUnseen = (json) => splitUnseen(json).map((part, n) => (n % 2 ? escaped(part) : part)).join("");
