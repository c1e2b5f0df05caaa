// The form of a change. It lives in the browser alone, so nothing from the server can wipe it.

import { mountEditor } from "./editor.js";
import { request } from "./messages.js";
import { unsettle } from "./steady.js";

const draft = () => document.querySelector("form.draft");
const fieldsOf = (root) => [...root.querySelectorAll(".field")];
const fieldNamed = (root, name) => fieldsOf(root).find((field) => field.dataset.name === name);
let edited = false;
let canaryTarget; // as last typed, for the next review

export const hasDraft = () => draft() !== null;

export function forgetDraft() {
  edited = false;
}

async function fetchDraft(url) {
  const page = new DOMParser().parseFromString(await (await request(url)).text(), "text/html");
  const form = page.querySelector("form.draft");
  if (!form) throw new Error(page.querySelector("#outage b, #error p")?.textContent ?? "Give the key a name.");
  return form;
}

// openField adds a key's field to the draft, from the page at url that has only that one.
export async function openField(url) {
  const form = await fetchDraft(url), [fetched] = fieldsOf(form);
  const field = fieldNamed(document, fetched.dataset.name) ?? fetched;
  if (field === fetched) {
    if (hasDraft()) draft().querySelector(".fields").append(field);
    else document.getElementById("draft").replaceChildren(form);
    mount(field);
    fieldsChanged();
  }
  const control = field.querySelector(".control :is(textarea, :checked, input:not([type=radio]))");
  control?.focus({ preventScroll: true });
  if (control && !control.closest(".editor") && !control.value.includes("\n")) control.select();
  field.scrollIntoView({ block: "center" });
}

function closeField(field) {
  const isLast = fieldsOf(draft()).length === 1 && !draft().elements.rollback;
  field.remove();
  fieldsChanged();
  if (isLast) {
    draft().remove();
    forgetDraft();
  } else {
    draft().querySelector("[name=comment]")?.focus();
  }
  const row = document.getElementById(`key:${field.dataset.name}`);
  if (isLast) (row?.querySelector("[data-field]") ?? row)?.focus();
}

// fieldsChanged puts the open keys into the URL, so that a link or a reload opens them again.
function fieldsChanged() {
  dropReview();
  const query = new URLSearchParams(location.search);
  query.delete("key");
  for (const { dataset } of fieldsOf(document)) query.append("key", dataset.name);
  history.replaceState(null, "", "?" + query);
}

// rebaseDraft is called when a write has succeeded while the user typed on, so the draft stays open.
// From now on, its fields are compared with the values that were written.
export async function rebaseDraft() {
  dropReview();
  const query = new URLSearchParams({ name: draft().elements.config.value });
  for (const { dataset } of fieldsOf(document)) query.append("key", dataset.name);
  const form = await fetchDraft("config?" + query).catch(() => null);
  for (const field of fieldsOf(document)) {
    const now = form && fieldNamed(form, field.dataset.name)?.querySelector(".base");
    field.querySelector(".base").replaceChildren(...(now?.children ?? [])); // with none, the field counts as changed
  }
}

function mount(within) {
  within.querySelectorAll(".editor").forEach(mountEditor);
}

export function showReview(html) {
  const review = draft().querySelector(".review");
  review.innerHTML = html;
  const target = review.querySelector("[name=target]");
  if (target && canaryTarget !== undefined) target.value = canaryTarget;
  review.focus({ preventScroll: true });
  review.scrollIntoView({ block: "nearest" });
  unsettle(review.querySelectorAll("button")); // or a double click on Review could write
}

// dropReview removes the review and its Write button after an edit, so that only what was reviewed can be written.
function dropReview() {
  draft().dataset.edits = Number(draft().dataset.edits ?? 0) + 1;
  draft().querySelectorAll(".review:not(:empty), .failure:not(:empty)").forEach((part) => part.replaceChildren());
}

export function startDraft() {
  if (!hasDraft()) return;
  mount(draft());
  if (draft().hasAttribute("data-review-at-once")) draft().requestSubmit();
}

document.addEventListener("input", ({ target }) => {
  if (target.matches(".review [name=target]")) canaryTarget = target.value;
  if (!target.closest(".field") || target.hasAttribute("data-no-edit")) return;
  edited = true;
  dropReview();
});
document.addEventListener("click", ({ target }) => {
  if (target.closest("[data-discard]")) forgetDraft();
  if (target.closest("[data-close]")) closeField(target.closest(".field"));
});
document.addEventListener("keydown", (event) => {
  const { target, key, ctrlKey, metaKey, shiftKey, isComposing } = event;
  if (key !== "Enter" || isComposing || !target.closest("form.draft")) return;
  if (target.name === "target") {
    event.preventDefault();
    target.nextElementSibling.click();
  } else if (ctrlKey || metaKey || (target.matches(".secret") && !shiftKey)) { // a line break in a secret would not be seen
    event.preventDefault();
    draft().requestSubmit();
  }
});
addEventListener("beforeunload", (event) => edited && event.preventDefault());
