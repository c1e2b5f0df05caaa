// Sends a form without leaving the page, and shows its outcome.

import { forgetDraft, rebaseDraft, showReview } from "./draft.js";
import { follow, keep } from "./live.js";
import { closeSuccess, request, tell } from "./messages.js";
import { unsettle } from "./steady.js";

const encode = (form, button) => new URLSearchParams(new FormData(form, button));

// post returns an outcome, as action.go has it.
async function post(url, body) {
  try {
    const response = await request(url, { method: "POST", body });
    if (response.headers.get("Content-Type") === "application/json") return await response.json();
    if (response.status >= 500) return { error: `A proxy answered with status ${response.status}, so it is unknown whether this took effect. Look before you try again.` };
    const isPlain = response.headers.get("Content-Type")?.startsWith("text/plain");
    return { error: isPlain ? (await response.text()).slice(0, 300) : `This was refused with status ${response.status}.` };
  } catch (error) {
    return { error: error.message };
  }
}

// agrees puts the server's question to the user. Two forms may be under way at once, so
// each question waits its turn: one answer must not count for both.
let lastAnswer = Promise.resolve();
const agrees = (question, label) => (lastAnswer = lastAnswer.then(() => ask(question, label)));

// ask shows the dialog. The answer that Enter gives is no.
function ask(question, label) {
  const dialog = document.getElementById("question"), yes = dialog.querySelector("[value=yes]");
  dialog.querySelector("p").textContent = question;
  yes.textContent = label;
  dialog.returnValue = "";
  dialog.onclick = ({ target, defaultPrevented }) => target.matches("button") && !defaultPrevented && dialog.close(target.value);
  dialog.showModal();
  unsettle([yes]);
  return new Promise((resolve) => dialog.addEventListener("close", () => resolve(dialog.returnValue === "yes"), { once: true }));
}

export async function send(form, button) {
  if (form.ariaBusy) return;
  const url = form.getAttribute("action"), body = encode(form, button);
  const { edits } = form.dataset, sent = encode(form).toString();
  const row = form.closest("[data-rows] > *");
  if (row) {
    keep(row);
    follow();
  }
  form.ariaBusy = "true";
  closeSuccess(); // or it would be taken for this form's
  let outcome = await post(url, body);
  while (outcome.question && (await agrees(outcome.question, outcome.yes))) {
    body.set("confirmed", outcome.question);
    outcome = await post(url, body);
  }
  form.ariaBusy = null;

  if (outcome.go && encode(form).toString() === sent) {
    sessionStorage.rollcallToast = outcome.toast;
    forgetDraft();
    return location.assign(outcome.go);
  }
  if (outcome.go) {
    await rebaseDraft();
    tell(`${outcome.toast} What you have typed since is still in the form, and is not written.`);
  } else if (form.dataset.edits !== edits) { // a review would be of what the form no longer holds
    if (outcome.error) tell(outcome.error, true);
  } else if (!outcome.question) {
    const failure = form.querySelector(".failure");
    if (failure) failure.textContent = outcome.error ?? "";
    if (outcome.review) showReview(outcome.review);
    if (outcome.error && failure) failure.scrollIntoView({ block: "nearest" });
    else if (outcome.error) tell(outcome.error, true);
    if (outcome.toast) tell(outcome.toast);
  }
  follow();
}
