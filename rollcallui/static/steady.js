// Applies live updates so that what a person is about to press does not move.
//
// The row or form that was last pointed at, touched or typed in keeps its place on the
// screen, and its list keeps its order. A button that moves all the same, as under a
// finger that has not touched the page yet, takes no press for a moment.

import { tell } from "./messages.js";
import { morphChildren } from "./morph.js";

const main = document.getElementById("live");
const holdFor = 60_000, settleFor = 700;
let held, idle, latest;

export function show(html) {
  latest = html;
  const next = document.createElement("template");
  next.innerHTML = html;
  keepOrder(next.content);

  const { activeElement } = document, heldTop = held?.getBoundingClientRect().top;
  const before = new Map([...writingButtons()].map((button) => [button, button.getBoundingClientRect()]));
  morphChildren(main, next.content);
  if (held?.isConnected) scrollBack(held.getBoundingClientRect().top - heldTop);
  if (activeElement !== document.activeElement) activeElement.focus({ preventScroll: true }); // its row has changed places
  unsettle([...writingButtons()].filter((button) => hasMoved(before.get(button), button.getBoundingClientRect())));
}

const writingButtons = () => main.querySelectorAll("form[method=post] button");
const hasMoved = (from, to) => !from || Math.hypot(to.x - from.x, to.y - from.y) > 4;

// keepOrder reorders the update, so that the list under the pointer keeps the order that it has on
// the screen. New rows go to its end, and rows that have gone stay, struck out.
function keepOrder(model) {
  const rows = held?.closest("[data-rows]"), wanted = rows && model.getElementById(rows.id);
  if (!wanted) return;
  wanted.prepend(...[...rows.children].map((row) => model.getElementById(row.id) ?? goneCopy(row)));
}

function goneCopy(row) {
  const copy = row.cloneNode(true);
  copy.classList.add("gone");
  for (const button of copy.querySelectorAll("button")) button.ariaDisabled = "true";
  return copy;
}

// scrollBack scrolls so that the held element is where it was before the update. If that is past the
// top or the end of the page, it adds empty space there.
function scrollBack(shift) {
  if (Math.abs(shift) < 1) return;
  const top = scrollY - (parseFloat(main.style.marginTop) || 0) + shift;
  main.style.marginTop = `${Math.max(-top, 0)}px`;
  document.body.style.minHeight = `${Math.max(top, 0) + innerHeight}px`;
  scrollTo(scrollX, Math.max(top, 0));
}

export function letGo() {
  held = undefined;
  main.style.marginTop = document.body.style.minHeight = "";
}

// unsettle has buttons fade in, and take no press until they have.
export function unsettle(buttons) {
  for (const button of buttons) button.animate({ opacity: [0.4, 1] }, settleFor);
}

function hold({ target }) {
  held = target.closest?.("[data-rows] > *") ?? target.closest?.("main form") ?? held;
  clearTimeout(idle);
  idle = setTimeout(() => {
    letGo();
    if (latest) show(latest);
  }, holdFor);
}
for (const type of ["pointermove", "pointerdown", "focusin", "keydown"]) document.addEventListener(type, hold);

document.addEventListener("click", (event) => {
  const button = event.target.closest("button"), isByPointer = event.detail > 0;
  if (button?.ariaDisabled === "true") {
    event.preventDefault();
  } else if (isByPointer && button?.getAnimations().length) {
    event.preventDefault();
    tell("That button had only just come there, so nothing was done.");
  }
}, { capture: true });
