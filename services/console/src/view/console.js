// Keeps the parts marked data-live current, and says so plainly when it cannot.
"use strict";

const EVERY_MS = 1000;
const LOST_AFTER_MS = 5000;
let heard = Date.now();

// Changes only what differs, so that focus, a selection or a finger on a link is not disturbed.
function renew(old, fresh) {
  if (old.nodeName !== fresh.nodeName) return old.replaceWith(fresh);
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
    return;
  }
  for (const name of old.getAttributeNames()) if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of fresh.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  const [olds, freshes] = [[...old.childNodes], [...fresh.childNodes]];
  freshes.forEach((node, at) => (olds[at] ? renew(olds[at], node) : old.append(node)));
  olds.slice(freshes.length).forEach((node) => node.remove());
}

function showContact() {
  const lost = Date.now() - heard > LOST_AFTER_MS;
  document.body.classList.toggle("stale", lost);
  document.getElementById("lost").hidden = !lost;
  document.getElementById("since").textContent = document.getElementById("clock").textContent;
}

async function poll() {
  const request = new AbortController();
  const timer = setTimeout(() => request.abort(), LOST_AFTER_MS);
  try {
    const answer = await fetch(location.href, { headers: { "Takt-Live": "1" }, signal: request.signal });
    if (answer.status === 401) return location.reload();
    const page = new DOMParser().parseFromString(await answer.text(), "text/html");
    // A proxy's error page has no clock.
    if (answer.ok && page.getElementById("clock")) {
      for (const part of page.querySelectorAll("[data-live]")) {
        const old = document.getElementById(part.id);
        if (old) renew(old, part);
      }
      heard = Date.now();
      showContact();
    }
  } catch {
    // The banner tells of it.
  } finally {
    clearTimeout(timer);
    setTimeout(poll, EVERY_MS);
  }
}

setTimeout(poll, EVERY_MS);
setInterval(showContact, EVERY_MS / 2);
