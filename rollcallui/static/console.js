// Joins the page's events to what handles them: forms, links, search, keys and the theme.

import { hasDraft, openField, startDraft } from "./draft.js";
import { send } from "./forms.js";
import { follow } from "./live.js";
import { closeToasts, tell } from "./messages.js";

let searchTimer;

const edit = (url) => openField(url).catch((error) => tell(error.message, true));

// changeView sets one parameter of the URL without a new page, which would lose a draft.
function changeView(name, value) {
  const url = new URL(location);
  url.searchParams.delete("page");
  if (value) url.searchParams.set(name, value);
  else url.searchParams.delete(name);
  history.replaceState(null, "", url);
  follow();
}

document.addEventListener("submit", (event) => {
  const form = event.target;
  if (form.getAttribute("method") === "post") {
    event.preventDefault();
    send(form, event.submitter);
  } else if (form.hasAttribute("data-field")) {
    event.preventDefault();
    edit(form.getAttribute("action") + "?" + new URLSearchParams(new FormData(form)));
    form.reset();
  }
});

document.addEventListener("click", (event) => {
  const link = event.target.closest("a");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  if (link.hasAttribute("data-field")) {
    event.preventDefault();
    edit(link.href);
  } else if (link.closest(".pager") && hasDraft()) {
    event.preventDefault();
    changeView("page", new URL(link.href).searchParams.get("page"));
  }
});

document.addEventListener("input", ({ target }) => {
  if (target.id !== "search") return;
  clearTimeout(searchTimer);
  searchTimer = setTimeout(() => changeView("q", target.value), 120);
});

function switchTheme() {
  const root = document.documentElement.dataset;
  const dark = root.theme ? root.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  localStorage.rollcallTheme = root.theme = dark ? "light" : "dark";
}
document.getElementById("theme").addEventListener("click", switchTheme);

document.addEventListener("keydown", (event) => {
  const { target, key } = event;
  if (key === "Escape" && target.id === "search") target.blur();
  else if (key === "Escape" && !target.closest("dialog, .editor")) closeToasts();
  if (event.ctrlKey || event.metaKey || event.altKey || target.closest("input, textarea, form.draft, dialog")) return;
  if (key === "/") {
    event.preventDefault();
    document.getElementById("search")?.focus();
  } else if (key === "t") {
    switchTheme();
  } else {
    [...document.querySelectorAll(".top [data-key]")].find((link) => link.dataset.key === key)?.click();
  }
});

follow();
startDraft();
if (sessionStorage.rollcallToast) tell(sessionStorage.rollcallToast);
delete sessionStorage.rollcallToast;
