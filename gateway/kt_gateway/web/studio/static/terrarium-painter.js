// Puts the picture together, and keeps it moving unless it should be still.

import { drawFigure, drawLetter, looksOf } from "./terrarium-figure.js";
import { drawLand } from "./terrarium-land.js";
import { Pen } from "./terrarium-pen.js";
import { Play, drawBall } from "./terrarium-play.js";
import { drawSky, drawWeather, lightAt, stillMinute } from "./terrarium-sky.js";

const FRAME_MS = 1000 / 24;
const SPOT_UNITS = 128; // a spot's height, in the units of figures and gear
const MOST_PIXELS = 12e6; // phones draw nothing on a canvas that is much larger
const STILL_SECONDS = 0.6; // a moment at which no one blinks
const SUBAGENTS_DRAWN = 2;
const LONGEST_STEP_SECONDS = 0.1;
const HALF_A_BODY = 34;

export class Painter {
  #canvas; #links; #given; #view; #request;
  #land = document.createElement("canvas");
  #landKey = [];
  #paintedAt = 0;
  #play = new Play();
  #still = matchMedia("(prefers-reduced-motion: reduce)");

  constructor(canvas, links) {
    this.#canvas = canvas;
    this.#links = links;
    new ResizeObserver(() => this.refresh()).observe(canvas);
    this.#still.addEventListener("change", () => this.refresh());
  }

  show(scene, theme, packs) {
    this.#given = { scene, theme, packs };
    this.refresh();
  }

  /** Until the next `show`. */
  stop() {
    cancelAnimationFrame(this.#request);
    this.#given = null;
  }

  refresh() {
    if (!this.#given || !this.#canvas.clientWidth) return;
    cancelAnimationFrame(this.#request);
    this.#view = this.#measure(this.#given);
    this.#prepare(this.#view);
    if (this.#still.matches) return this.#paint(STILL_SECONDS, this.#view.residents);
    this.#advance(performance.now());
    this.#request = requestAnimationFrame(this.#animate);
  }

  /** To a point of the picture, or else to anywhere. */
  throwBall(to) {
    if (!this.#given || this.#still.matches) return;
    const { width, horizon } = this.#view;
    this.#play.throwBall(to ?? { x: Math.random() * width, y: horizon + 50 }, this.#view);
  }

  #animate = (now) => {
    if (now - this.#paintedAt >= FRAME_MS) this.#advance(now);
    this.#request = requestAnimationFrame(this.#animate);
  };

  #advance(now) {
    const seconds = Math.min((now - this.#paintedAt) / 1000, LONGEST_STEP_SECONDS);
    this.#paintedAt = now;
    this.#paint(now / 1000, this.#play.step(this.#view, seconds), this.#play.ball);
  }

  #measure({ scene, theme, packs }) {
    const { left, top, width, height } = this.#canvas.getBoundingClientRect();
    const looks = looksOf(scene.characters, theme, packs);
    const residents = scene.characters.map((character) => {
      const { box, offered } = this.#links.spotOf(character.id);
      const place = { x: box.left + box.width / 2 - left, y: box.bottom - top, scale: box.height / SPOT_UNITS };
      const room = Math.max(box.width / 2 - HALF_A_BODY * place.scale, 0); // to wander in, on each side
      return { ...character, ...place, room, state: offered ? "catching" : character.state };
    });
    const minute = this.#still.matches ? stillMinute(scene.minute) : scene.minute;
    const { sky } = scene.weather;
    const horizon = residents.length ? residents[0].y - 48 * residents[0].scale : height / 2;
    const density = Math.min(devicePixelRatio, 2, Math.sqrt(MOST_PIXELS / (width * height)));
    const falls = scene.outside?.sky ? scene.outside.falls : theme.falls;
    return { width, height, horizon, density, theme, sky, falls, minute, light: lightAt(minute, sky), residents, looks };
  }

  /** The land does not move, so it is drawn only when something about it has changed. */
  #prepare(view) {
    const { width, height, density, theme, light, residents } = view;
    const key = [width, height, density, theme, light.dark, residents.map(({ x, y }) => [x, y]).join()];
    if (key.every((part, index) => part === this.#landKey[index])) return;
    this.#landKey = key;
    for (const canvas of [this.#canvas, this.#land]) {
      canvas.width = Math.round(width * density);
      canvas.height = Math.round(height * density);
      canvas.getContext("2d").scale(canvas.width / width, canvas.height / height);
    }
    drawLand(new Pen(this.#land.getContext("2d"), light.dark), view);
  }

  #paint(time, residents, ball) {
    const view = this.#view;
    const figures = residents.flatMap((resident) => [{ ...resident }, ...beside(resident)]).sort((a, b) => a.y - b.y);
    for (const figure of figures) {
      figure.looks = view.looks.get(figure.id);
      figure.hearers = figures.filter(({ id }) => figure.to.includes(id));
    }
    const context = this.#canvas.getContext("2d");
    drawSky(new Pen(context), view, time);
    context.drawImage(this.#land, 0, 0, view.width, view.height);
    drawWeather(new Pen(context), view, time);
    const pen = new Pen(context, view.light.dark * 0.3); // they must stay easy to read at night
    for (const figure of figures) {
      for (const hearer of figure.hearers) drawLetter(new Pen(context), figure, hearer, time);
    }
    for (const figure of figures) drawFigure(pen, figure, time);
    if (ball) drawBall(pen, ball);
  }
}

/** Sub-agents are small, and stand at their parent's feet. */
function beside({ subagents, x, y, scale }) {
  return subagents.slice(0, SUBAGENTS_DRAWN).map((subagent, index) => {
    const side = index ? 1 : -1;
    return { ...subagent, x: x + side * 59 * scale, y: y + 2 * scale, scale: scale * 0.42, small: true };
  });
}
