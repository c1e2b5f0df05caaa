// What the console has to say, at the foot of the window, where no scrolling hides it.

const toasts = document.getElementById("toasts");

// tell shows an outcome until it is closed. The next one takes the place of a success, but not of a failure.
export function tell(text, failed) {
  for (const old of [...toasts.children]) if (!old.matches(".bad") || old.firstElementChild.textContent === text) old.remove();
  const toast = document.getElementById("toast").content.firstElementChild.cloneNode(true);
  toast.firstElementChild.textContent = text;
  toast.classList.add(failed ? "bad" : "good");
  const unread = performance.now() + 1000; // if it appears under a double tap, the second tap must not close it
  toast.querySelector("button").addEventListener("click", () => performance.now() > unread && toast.remove());
  toasts.append(toast);
  toasts.scrollTop = toasts.scrollHeight;
}

export const closeToasts = () => toasts.replaceChildren();
export const closeSuccess = () => toasts.querySelector(".good")?.remove();

// showConnection takes "live", "lost" or "signed-out". The style sheet shows the notice that goes with it.
export function showConnection(state) {
  document.body.dataset.connection = state;
}

// A proxy that signs users in redirects those who are not.
const asksToSignIn = (response) => response.status === 401 || response.type === "opaqueredirect";

// request is fetch, with errors whose texts are fit to show.
export async function request(url, options) {
  const response = await fetch(url, { ...options, redirect: "manual" }).catch(() => {
    throw new Error(options?.method === "POST"
      ? "The console did not answer, so it is unknown whether this took effect. Look before you try again."
      : "The console did not answer.");
  });
  if (asksToSignIn(response)) {
    showConnection("signed-out");
    throw new Error("You are signed out, so nothing was done. Sign in, and try again here.");
  }
  return response;
}

export async function isSignedOut() {
  const response = await fetch("static/icon.svg", { cache: "no-store", redirect: "manual", signal: AbortSignal.timeout(3000) }).catch(() => null);
  return response !== null && (asksToSignIn(response) || response.status === 403);
}
