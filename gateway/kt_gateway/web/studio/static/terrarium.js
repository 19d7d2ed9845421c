// The terrarium's page: it follows the stream while the tab is seen, and hands it to the painter.

import { acceptDrops } from "./terrarium-drops.js";
import { Links } from "./terrarium-links.js";
import { Music } from "./terrarium-music.js";
import { Painter } from "./terrarium-painter.js";

const ROOT = new URL("../", import.meta.url);
const THEME_KEY = "kt-terrarium-theme";
const RETRY_MS = 2000;
const SKIES = { clear: "Clear", cloudy: "Cloudy", rain: "Rain", storm: "Storm" };

const [tank, list, time, forecast, themes, notes, receipt, template, ball, wantsMusic, credit] = [
  "tank", "characters", "time", "forecast", "theme", "notes", "receipt", "character", "ball", "music", "credit",
].map((id) => document.getElementById(id));

const links = new Links(list, template, ROOT);
const painter = new Painter(tank.querySelector("canvas"), links);
const music = new Music();
let packs, scene, source, retry;

function show() {
  if (!packs || !scene) return;
  const theme = packs.themes[themes.value];
  const clock = [Math.floor(scene.minute / 60), scene.minute % 60];
  time.textContent = `${clock.map((part) => String(part).padStart(2, "0")).join(":")} ·`;
  announce(forecastOf(scene, theme));
  credit.hidden = !scene.outside?.sky;
  music.play(wantsMusic.checked && theme.music);
  tank.classList.remove("stale");
  links.show(scene.characters);
  painter.show(scene, theme, packs);
}

function forecastOf({ weather: { sky, reasons }, outside }, theme) {
  const health = reasons.join("; ") || "all is well";
  if (outside?.sky && sky !== "storm") return `${outside.words} outside, and ${health}.`;
  const name = sky === "rain" && theme.falls === "snow" ? "Snow" : SKIES[sky];
  return `${name}: ${health}.${outside && !outside.sky ? ` ${outside.words}.` : ""}`;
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

function stop() {
  source?.close();
  clearTimeout(retry);
  painter.stop();
  music.play(null);
  scene = null;
}

function follow() {
  stop();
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
    stop();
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
wantsMusic.addEventListener("change", show);
ball.addEventListener("click", () => painter.throwBall());
tank.addEventListener("click", ({ target, x, y }) => {
  const { left, top } = tank.getBoundingClientRect();
  if (!target.closest("a")) painter.throwBall({ x: x - left, y: y - top });
});
document.addEventListener("visibilitychange", follow);
acceptDrops(list, receipt, ROOT, () => painter.refresh());
follow();
