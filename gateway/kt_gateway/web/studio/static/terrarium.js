// The terrarium's page: it follows the stream while the tab is seen, and hands it to the painter.

import { acceptDrops } from "./terrarium-drops.js";
import { Links } from "./terrarium-links.js";
import { Painter } from "./terrarium-painter.js";

const ROOT = new URL("../", import.meta.url);
const THEME_KEY = "kt-terrarium-theme";
const RETRY_MS = 2000;
const SKIES = { clear: "Clear", cloudy: "Cloudy", rain: "Rain", storm: "Storm" };

const [tank, list, time, forecast, themes, notes, receipt, template] = [
  "tank", "characters", "time", "forecast", "theme", "notes", "receipt", "character",
].map((id) => document.getElementById(id));

const links = new Links(list, template, ROOT);
const painter = new Painter(tank.querySelector("canvas"), links);
let packs, scene, source, retry;

function show() {
  if (!packs || !scene) return;
  const theme = packs.themes[themes.value];
  const { sky, reasons } = scene.weather;
  const name = sky === "rain" && theme.falls === "snow" ? "Snow" : SKIES[sky];
  const clock = [Math.floor(scene.minute / 60), scene.minute % 60];
  time.textContent = `${clock.map((part) => String(part).padStart(2, "0")).join(":")} ·`;
  announce(`${name}: ${reasons.join("; ") || "all is well"}.`);
  tank.classList.remove("stale");
  links.show(scene.characters);
  painter.show(scene, theme, packs);
}

/** A screen reader reads the forecast whenever it is set. */
function announce(text) {
  if (forecast.textContent !== text) forecast.textContent = text;
}

function showPacks() {
  const chosen = remembered() ?? themes.value;
  const names = Object.keys(packs.themes);
  themes.replaceChildren(...names.map((name) => new Option(name, name, false, name === chosen)));
  notes.hidden = !packs.notes.length;
  notes.querySelector("ul").replaceChildren(...packs.notes.map(noteItem));
}

function noteItem(note) {
  const code = (textContent) => Object.assign(document.createElement("code"), { textContent });
  const item = document.createElement("li");
  item.append(...note.split("`").map((part, index) => (index % 2 ? code(part) : part)));
  return item;
}

function remembered() {
  try {
    return localStorage.getItem(THEME_KEY);
  } catch {
    return null; // the browser forbids storage
  }
}

function follow() {
  source?.close();
  clearTimeout(retry);
  painter.stop();
  scene = null;
  if (document.hidden) return;
  source = new EventSource(new URL("terrarium/events", ROOT));
  source.onmessage = ({ data }) => {
    const frame = JSON.parse(data);
    if (frame.kind === "scene") scene = frame;
    else if (frame.kind === "packs") {
      packs = frame;
      showPacks();
    }
    show();
  };
  // By itself, an EventSource gives up for good at a proxy's 502.
  source.onerror = () => {
    source.close();
    painter.stop();
    scene = null;
    tank.classList.add("stale");
    time.textContent = "";
    announce("Reconnecting… If this lasts, reload the page.");
    retry = setTimeout(follow, RETRY_MS);
  };
}

themes.addEventListener("change", () => {
  show();
  try {
    localStorage.setItem(THEME_KEY, themes.value);
  } catch {
    // It then holds until the page is left.
  }
});
document.addEventListener("visibilitychange", follow);
acceptDrops(list, receipt, ROOT, () => painter.refresh());
follow();
