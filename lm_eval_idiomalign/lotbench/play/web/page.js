// The page works without this. It keeps the typed text while the server is down, and watches for the verdict.
const form = document.querySelector("form");
const STOPPED = "The game's server does not answer, so nothing was played. Run the same command again, then retry.";
const STOPPED_WAITING = "The game's server does not answer. Your move is saved: run the same command again.";
const MOVED = "The game now has another address. Copy your text, and open the address that the terminal shows.";

function say(message) {
  const notice = document.getElementById("notice");
  notice.textContent = message;
  notice.hidden = false;
}

let sending = false;
form?.addEventListener("submit", async (event) => {
  event.preventDefault();
  if (sending) return;
  sending = true;
  const body = new URLSearchParams(new FormData(form, event.submitter));
  const response = await fetch(".", { method: "POST", body }).catch(() => null);
  if (response?.ok) return location.replace(".");
  sending = false;
  document.querySelector(":popover-open")?.hidePopover();
  say(response ? MOVED : STOPPED);
});

if (form?.hasAttribute("data-waiting")) {
  const since = Date.now();
  setInterval(async () => {
    document.getElementById("seconds").textContent = ` (${Math.round((Date.now() - since) / 1000)} s)`;
    const response = await fetch("waiting").catch(() => null);
    const waiting = document.getElementById("waiting");
    if (!response?.ok) {
      waiting.hidden = true;
      say(response ? MOVED : STOPPED_WAITING);
    } else if (((await response.text()) !== form.turn.value || waiting.hidden) && !sending) location.replace(".");
  }, 500);
}
