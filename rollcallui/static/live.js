// Keeps the page's main part equal to what the server sends, by server-sent events.

import { isSignedOut, showConnection } from "./messages.js";
import { letGo, show } from "./steady.js";

const silence = 25_000; // the server sends something every 10 s
const keptRows = new Set();
let stream, retry, alarm, shownView;

// keep has the server go on sending a row that was acted on, even if it leaves the open tab.
export const keep = (row) => keptRows.add(row.id);

// follow opens the stream of the current URL, which begins with the whole view.
export function follow() {
  stop();
  if (document.hidden) return; // a browser has only six connections for all tabs of a host, so a hidden tab gives up its own
  const query = new URLSearchParams(location.search);
  query.delete("key");
  const view = query.toString();
  for (const id of [...keptRows].slice(-10)) query.append("keep", id);
  stream = new EventSource(`events/${location.pathname.split("/").pop()}?${query}`);
  retry = setTimeout(reconnect, silence);
  stream.onerror = reconnect;
  stream.onmessage = (event) => {
    clearTimeout(retry);
    retry = setTimeout(reconnect, silence);
    clearTimeout(alarm);
    alarm = undefined;
    showConnection("live");
    if (view !== (shownView ?? view)) letGo(); // the rows of another search or page
    shownView = view;
    const html = JSON.parse(event.data);
    if (html !== null) show(html);
  };
}

function stop() {
  stream?.close();
  clearTimeout(retry);
}

// The server ends every stream after some minutes, so one break is no cause for alarm.
function reconnect() {
  stop();
  retry = setTimeout(follow, document.body.dataset.connection === "live" ? 1000 : 3000);
  alarm ??= setTimeout(async () => {
    const state = (await isSignedOut()) ? "signed-out" : "lost";
    if (alarm) showConnection(state); // else a stream has opened meanwhile
    alarm = undefined;
  }, 3000);
}

document.addEventListener("visibilitychange", follow);
addEventListener("focus", follow); // a new stream is authorized anew, and so learns of a sign-out in another window
addEventListener("pagehide", stop);
addEventListener("pageshow", (event) => event.persisted && follow());
