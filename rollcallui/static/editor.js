// The JSON pane: line numbers, validation while typing, formatting and indentation.
//
// A browser lays out all of a textarea at each key, which takes too long for a large
// table. So the pane holds one part of such a text at a time, and keeps the rest here.

import { faultIn, indented } from "./json.js";

const partLength = 80_000;
const countBreaks = (text) => text.split("\n").length - 1;
const grouped = (number) => number.toLocaleString("en");

export function mountEditor(editor) {
  const area = editor.querySelector("textarea");
  const gutter = editor.querySelector(".gutter");
  const status = editor.querySelector("output");
  const control = (name) => editor.querySelector(`[data-editor=${name}]`);
  let before = "", after = ""; // the text around the part in the pane
  let linesBefore = 0, lines = 1, fault, pending, leaving;

  const whole = () => before + area.value + after;
  const lineHeight = () => parseFloat(getComputedStyle(area).lineHeight);

  function showPart(text, from, to) {
    [before, after] = [text.slice(0, from), text.slice(to)];
    area.value = text.slice(from, to);
    area.setSelectionRange(0, 0);
    area.scrollTo(0, 0);
    linesBefore = countBreaks(before);
    validate();
  }

  function showFrom(text, from) {
    if (text.length <= partLength) showPart(text, 0, text.length);
    else showPart(text, nextBreak(text, from), nextBreak(text, Math.max(from, 0) + partLength));
  }

  // select brings a stretch of the whole text into the pane and into sight.
  function select(text, at, length) {
    if (at < before.length || at + length > text.length - after.length || area.value.length > 2 * partLength) showFrom(text, at - partLength / 2);
    const start = at - before.length, lead = area.value.slice(0, start);
    const characterWidth = 0.6 * parseFloat(getComputedStyle(area).fontSize);
    area.focus();
    area.setSelectionRange(start, start + length);
    area.scrollTo((start - lead.lastIndexOf("\n")) * characterWidth - area.clientWidth / 2, countBreaks(lead) * lineHeight() - area.clientHeight / 2);
  }

  // Only the numbers in sight are drawn.
  function number() {
    const height = lineHeight(), top = Math.floor(area.scrollTop / height);
    const shown = Math.max(Math.min(Math.ceil(area.clientHeight / height) + 1, lines - top), 0);
    gutter.textContent = Array.from({ length: shown }, (_, i) => linesBefore + top + i + 1).join("\n") + "\n\n\n";
    gutter.scrollTop = area.scrollTop - top * height;
  }

  function validate() {
    const text = whole();
    lines = countBreaks(area.value) + 1;
    fault = faultIn(text);
    if (fault) {
      const lead = text.slice(0, fault.at);
      status.value = `Line ${grouped(countBreaks(lead) + 1)}, column ${grouped(fault.at - lead.lastIndexOf("\n"))}: ${fault.cause}`;
    } else {
      const value = JSON.parse(text);
      status.value = "Valid JSON" + (value && typeof value === "object" ? `, ${grouped(Object.keys(value).length)} at the top level` : "");
    }
    status.className = fault ? "bad" : "";
    control("fault").hidden = !fault;
    control("format").disabled = Boolean(fault);
    editor.querySelector(".parts").hidden = text.length <= partLength && !before && !after;
    const percent = (at) => Math.round((100 * at) / text.length);
    editor.querySelector(".parts span").textContent = `Showing ${percent(before.length)}–${percent(text.length - after.length)}% of the text`;
    control("earlier").ariaDisabled = String(!before);
    control("later").ariaDisabled = String(!after);
    number();
  }

  // execCommand keeps the browser's undo history, which setting the value would clear.
  const type = (text) => document.execCommand("insertText", false, text);

  area.addEventListener("scroll", number);
  new ResizeObserver(number).observe(area);
  document.addEventListener("formdata", ({ formData }) => editor.isConnected && formData.has(area.name) && formData.set(area.name, whole()));
  area.addEventListener("input", ({ inputType }) => {
    if (inputType === "insertFromPaste" && area.value.length > 2 * partLength) select(whole(), before.length + area.selectionStart, 0);
    clearTimeout(pending);
    pending = setTimeout(validate, 300);
  });
  area.addEventListener("keydown", (event) => {
    const wasLeaving = leaving;
    leaving = event.key === "Escape"; // Escape, then Tab, leaves the pane
    if (area.readOnly || event.shiftKey || event.ctrlKey || event.metaKey || event.isComposing) return;
    if (event.key === "Tab" && !wasLeaving) {
      event.preventDefault();
      type("  ");
    } else if (event.key === "Enter") {
      event.preventDefault();
      const lead = area.value.slice(0, area.selectionStart);
      type("\n" + lead.slice(lead.lastIndexOf("\n") + 1).match(/^[ \t]*/)[0]);
    }
  });

  const onClick = (name, act) => control(name).addEventListener("click", (event) => event.defaultPrevented || act(whole()));
  onClick("earlier", (text) => showFrom(text, before.length - partLength));
  onClick("later", (text) => showFrom(text, text.length - after.length - 1));
  onClick("all", (text) => showPart(text, 0, text.length));
  onClick("fault", (text) => {
    validate();
    if (fault) select(text, fault.at, 1);
  });
  onClick("format", (text) => {
    validate();
    if (fault) return;
    showFrom(indented(text), 0);
    if (!area.readOnly) area.dispatchEvent(new Event("input", { bubbles: true }));
  });
  control("find").addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || event.isComposing) return;
    event.preventDefault();
    const text = whole(), { value } = event.target;
    const next = text.indexOf(value, before.length + area.selectionEnd), at = next < 0 ? text.indexOf(value) : next;
    if (at < 0) status.value = `“${value}” is not in the text`;
    else select(text, at, value.length);
  });
  const text = area.value;
  area.value = "";
  editor.classList.add("mounted");
  showFrom(text, 0);
}

// nextBreak returns a place near at where a part may begin: after a line or, in a very long one, after a comma.
function nextBreak(text, at) {
  if (at <= 0 || at >= text.length) return Math.max(Math.min(at, text.length), 0);
  const near = text.slice(at, at + 2000);
  return at + 1 + Math.max(near.includes("\n") ? near.indexOf("\n") : near.indexOf(","), 0);
}
