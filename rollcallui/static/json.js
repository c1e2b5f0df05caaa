// JSON as text. Browsers word JSON.parse's errors each in their own way, and often give no place.

const tokens = /[ \t\r\n]*(?:([{}[\],:])|(")|(-?(?:0|[1-9]\d*)(?:\.\d+)?(?:[eE][+-]?\d+)?|true|false|null)(?![\w.])|([^])|$)/y;
const stringStops = /["\\\x00-\x1f]/g, escapeSequence = /\\(?:["\\/bfnrt]|u[\da-fA-F]{4})/y;

// faultIn returns the first mistake as { at, cause }, or nothing for valid JSON.
export function faultIn(text) {
  const closers = []; // of the open objects and arrays
  let wanted = "value", mayClose = false;
  for (let from = 0; ; ) {
    tokens.lastIndex = from;
    const [all, sign = "", quote = "", scalar = "", other = ""] = tokens.exec(text);
    const token = sign + quote + scalar + other, closer = closers.at(-1);
    from += all.length;
    const at = from - token.length;

    if (!token && wanted === "end") return undefined;
    if (quote && (wanted === "key" || wanted === "value")) {
      const string = endOfString(text, from);
      if (string.cause) return string;
      from = string.at;
      wanted = wanted === "key" ? ":" : ",";
    } else if (scalar && wanted === "value") {
      wanted = ",";
    } else if ((sign === "{" || sign === "[") && wanted === "value") {
      closers.push(sign === "{" ? "}" : "]");
      wanted = sign === "{" ? "key" : "value";
    } else if (sign === closer && (mayClose || wanted === ",")) {
      closers.pop();
      wanted = ",";
    } else if (sign === wanted) {
      wanted = sign === "," && closer === "}" ? "key" : "value";
    } else {
      return { at, cause: causeOf(text.slice(at, at + 30), wanted, closer) };
    }
    mayClose = sign === "{" || sign === "[";
    if (wanted === "," && !closers.length) wanted = "end";
  }
}

// endOfString returns the place after the closing quote, or a fault.
function endOfString(text, start) {
  for (stringStops.lastIndex = start; ; stringStops.lastIndex = escapeSequence.lastIndex) {
    const stop = stringStops.exec(text);
    if (stop?.[0] === '"') return { at: stop.index + 1 };
    if (!stop || stop[0] === "\n") return { at: start - 1, cause: "this string has no closing quote" };
    if (stop[0] !== "\\") return { at: stop.index, cause: "a string cannot hold a tab or a control character; write \\t" };
    escapeSequence.lastIndex = stop.index;
    if (!escapeSequence.test(text)) return { at: stop.index, cause: "this is no escape; write \\\\ for a backslash" };
  }
}

function causeOf(rest, wanted, closer) {
  const word = rest.match(/^[\w.+-]+|^[^]/u)?.[0];
  const expected = { value: "a value", key: "a key in double quotes", ":": "a colon", ",": `a comma or ${closer}`, end: "the end" }[wanted];
  if (!word) return `the text ends where ${expected} should be`;
  if (/['‘’“”]/.test(word)) return 'JSON takes straight double quotes only: "';
  if (wanted === "value" && /^(true|false|null)$/i.test(word)) return `write ${word.toLowerCase()} in lower case`;
  if (word === closer && wanted !== ":") return `a value is missing before ${closer}, or there is a comma too many`;
  return `found ${word} where ${expected} should be`;
}

// indented works on the tokens of valid JSON. Parsing it would round large numbers and reorder keys.
export function indented(json) {
  let depth = 0;
  const lineBreak = () => "\n" + "  ".repeat(depth);
  return json.replace(/"[^"\\]*(?:\\.[^"\\]*)*"|\{\s*\}|\[\s*\]|[{}[\],:]|\s+/g, (token) => {
    switch (token) {
      case "{": case "[": depth++; return token + lineBreak();
      case "}": case "]": depth--; return lineBreak() + token;
      case ",": return token + lineBreak();
      case ":": return ": ";
      default: return token[0] === '"' ? token : token.replace(/\s/g, "");
    }
  });
}
