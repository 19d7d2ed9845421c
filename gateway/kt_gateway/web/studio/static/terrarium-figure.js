// A character. Its feet are at 0, 0, and up is negative.

import { POSES } from "./terrarium-poses.js";
import { INK, Pen, chance, mix } from "./terrarium-pen.js";

const BODY = "M0-64C22-64 33-46 34-26C35-8 22-2 0-2C-22-2-35-8-34-26C-33-46-22-64 0-64Z";
const SLOTS = { back: -32, body: -14, neck: -21, face: -40, hat: -61 }; // the height of each
const EARS = [
  ["M11-58a11 11 0 1 1 17 10Z", "M18-57a4.5 4.5 0 1 1 7 4Z"],
  ["M10-61L27-76Q33-62 29-46Z", "M19-60L26-67Q28-61 27-55Z"],
  ["M11-59C11-92 34-98 26-52Z", "M17-61C17-82 26-84 23-58Z"],
  ["M20-57C42-62 50-34 41-31C34-30 31-42 27-47Z"],
  ["M27-50L43-55L38-46L46-41L32-36Z"],
];
const LIDS = {
  shut: "M-4.5 0Q0 4.5 4.5 0",
  glad: "M-4.5 2Q0-5 4.5 2",
  dazed: "M-3.5-3.5L3.5 3.5M3.5-3.5L-3.5 3.5",
};
const EYE = [{ ellipse: [0, 0, 4, 5], fill: INK }, { ellipse: [1.3, -1.8, 1.5, 1.5], fill: "#ffffff" }];
const LETTER = [
  { rect: [-10, -7, 20, 14], round: 2.5, fill: "#fffdf6", stroke: INK, width: 1.6 },
  { path: "M-9-5L0 2L9-5", stroke: INK, width: 1.4 },
  { ellipse: [0, 2, 2.3, 2.3], fill: "#e5594f" },
];

/** By id. A name always looks the same, unless another has taken its colour or its hat. */
export function looksOf(characters, theme, { gear, wear }) {
  const hats = Object.values(gear).filter(({ slot }) => slot === "hat");
  const [color, hat] = [dealer(theme.bodies), dealer(hats)];
  const outfits = new Map(Object.entries(wear));
  const worn = (id) => outfits.get(id)?.map((name) => gear[name]);
  const looks = new Map();
  for (const { id, creature, subagents } of characters) {
    const own = { color: color(id), ears: EARS[Math.floor(chance(`${id} ears`) * EARS.length)] };
    looks.set(id, { ...own, gear: worn(id) ?? worn(creature) ?? worn("*") ?? [hat(id)] });
    for (const sub of subagents) looks.set(sub.id, { ...own, gear: worn(sub.id) ?? [] });
  }
  return looks;
}

/** Gives each choice out once, before it gives any out again. */
function dealer(choices) {
  const left = [];
  return (name) => {
    if (!left.length) left.push(...choices);
    return left.splice(Math.floor(chance(name) * left.length), 1)[0];
  };
}

export function drawFigure(pen, figure, clock) {
  const { x, y, scale, looks, hearers, small } = figure;
  const time = clock + 3 * chance(figure.id); // so that they do not move in step
  const toward = Math.sign(hearers.length ? hearers[0].x - x : figure.heading) || 1;
  const pose = POSES[figure.state](time, toward);
  const { hop = 0, lean = 0, squash = 0, hands = [[-33, -20], [33, -20]] } = pose;
  const line = { stroke: mix(looks.color, INK, 0.72), width: 2 };
  const skin = { fill: looks.color, ...line };
  const limb = { ...skin, fill: mix(looks.color, INK, 0.1) };
  const wear = (slot) => {
    for (const item of looks.gear) if (item.slot === slot) pen.stamp({ y: SLOTS[slot] }, ...item.shapes);
  };
  pen.at({ x, y, scale }, () => {
    pen.stamp({ alpha: 0.16 }, { ellipse: [0, 0, 37 - hop, 6], fill: "#101828" });
    pen.at({ y: -hop, turn: lean, wide: 1 + squash * 0.7, tall: 1 - squash }, () => {
      wear("back");
      const [ear, inner] = looks.ears;
      for (const wide of [-1, 1]) {
        pen.stamp({ wide }, { path: ear, ...limb });
        if (inner) pen.stamp({ wide }, { path: inner, fill: mix(looks.color, "#ff7d95", 0.55) });
      }
      pen.draw({ path: BODY, ...skin }, { ellipse: [0, -14, 18, 10], fill: mix(looks.color, "#ffffff", 0.5) });
      wear("body");
      for (const foot of [-16, 16]) pen.draw({ ellipse: [foot, -3, 9, 5], ...limb });
      drawFace(pen, pose, time);
      ["neck", "face", "hat"].forEach(wear);
      pose.held?.(pen);
      for (const hand of hands) pen.draw({ ellipse: [...hand, 6, 6], ...limb });
    });
    const sign = small ? { x: 0, y: -125, scale: 1.6 } : { x: 50, y: -94 };
    pen.at(sign, () => pose.sign?.(new Pen(pen.context))); // as bright by night as by day
  });
}

function drawFace(pen, { eyes = "open", gaze = [0, 0], mouth }, time) {
  const blinks = eyes === "open" && time % 4.3 < 0.13;
  const lid = LIDS[blinks ? "shut" : eyes];
  pen.at({ x: gaze[0], y: SLOTS.face + gaze[1] }, () => {
    for (const side of [-1, 1]) {
      pen.stamp({ x: 21 * side, y: 8, alpha: 0.4 }, { ellipse: [0, 0, 5, 3.2], fill: "#ff6f8b" });
      if (lid) pen.stamp({ x: 12 * side }, { path: lid, stroke: INK, width: 2.2 });
      else pen.stamp({ x: 12 * side }, ...EYE);
    }
    pen.stamp({ y: 9 }, mouth);
  });
}

/** A letter flies from the speaker to the one spoken to. */
export function drawLetter(pen, from, to, time) {
  const [a, b] = [from, to].map(({ x, y, scale }) => ({ x, y: y - 30 * scale }));
  const distance = Math.hypot(b.x - a.x, b.y - a.y);
  if (distance < 110 * from.scale) return; // it is near enough to hear
  const on = (share) => ({
    x: a.x + (b.x - a.x) * share,
    y: a.y + (b.y - a.y) * share - Math.sin(share * Math.PI) * Math.min(distance / 7, 45),
  });
  for (let step = 30; step < distance - 20; step += 11) {
    pen.stamp(on(step / distance), { ellipse: [0, 0, 2, 2], fill: "#fffdf6", stroke: "#3b304066", width: 1 });
  }
  const share = 0.15 + 0.7 * ((time / 1.4) % 1);
  pen.stamp({ ...on(share), turn: 0.25 * Math.sin(time * 6), scale: 1.2 }, ...LETTER);
}
