// Hills, ground, soil, and a theme's props.

import { chance, mix } from "./terrarium-pen.js";

const SOIL = 26;
const WIDTH_COUNTED = 900; // a prop's `count` is for a picture this wide,
const DEPTH_COUNTED = 200; // with this much ground
const TRIES = 12;

export function drawLand(pen, view) {
  const { width, height, horizon, theme } = view;
  const [far, near] = theme.hills;
  pen.draw({ path: ridge(width, horizon - 40, 18, 83, horizon + 4), fill: far });
  pen.draw({ path: ridge(width, horizon - 18, 11, 57, horizon + 4), fill: near });
  pen.draw({ path: ridge(width, horizon - 3, 3, 120, horizon + 4), fill: theme.ground[0] });
  pen.wash(horizon + 2, height, width, theme.ground);
  const props = [...onHorizon(view), ...onGround(view)].sort((a, b) => a.y - b.y);
  for (const { shapes, ...place } of props) pen.stamp(place, ...shapes);
  drawSoil(pen, view);
}

/** A wavy line across the picture, closed along `bottom`. */
function ridge(width, middle, swell, stretch, bottom) {
  const points = [];
  for (let x = 0; x < width + 8; x += 8) {
    const wave = 0.65 * Math.sin(x / stretch + stretch) + 0.35 * Math.sin(x / (stretch * 2.3));
    points.push(`${x} ${middle + swell * wave}`);
  }
  return `M0 ${bottom}L${points.join(" ")}V${bottom}Z`;
}

function drawSoil(pen, { width, height, theme }) {
  pen.draw({ path: ridge(width, height - SOIL, 3, 14, height), fill: theme.soil });
  for (let pebble = 0; pebble < width / 22; pebble++) {
    const [x, y, size] = ["x", "y", "size"].map((part) => chance(`pebble ${part} ${pebble}`));
    const fill = mix(theme.soil, pebble % 2 ? "#ffffff" : "#000000", 0.18);
    pen.draw({ ellipse: [x * width, height - 5 - y * 11, 2.5 + size * 4, 2 + size * 1.6], fill });
  }
}

function* copies(theme, where, share) {
  for (const [name, prop] of Object.entries(theme.props)) {
    if (prop.where !== where) continue;
    for (let copy = 0; copy < prop.count * share; copy++) yield [`${name} ${copy}`, prop.shapes];
  }
}

/** Evenly spread, in an order that looks like chance. */
function onHorizon({ width, horizon, theme }) {
  const all = [...copies(theme, "horizon", width / WIDTH_COUNTED)].sort(([a], [b]) => chance(a) - chance(b));
  return all.map(([name, shapes], index) => {
    const near = chance(`${name} near`);
    const x = ((index + 0.2 + 0.6 * chance(`${name} x`)) / all.length) * width;
    return { shapes, x, y: horizon + 9 * near, scale: 0.7 + 0.35 * near };
  });
}

/** Wherever there is room between the creatures. */
function onGround({ width, height, horizon, theme, residents }) {
  const depth = height - SOIL - horizon - 30;
  const placed = [];
  const isFree = ({ x, y }) =>
    placed.every((other) => Math.hypot(x - other.x, y - other.y) > 30) &&
    residents.every((one) => {
      const [right, below] = [(x - one.x) / one.scale, (y - one.y) / one.scale];
      return Math.abs(right) > 78 || below < -112 || below > 68;
    });
  for (const [name, shapes] of copies(theme, "ground", (width / WIDTH_COUNTED) * (depth / DEPTH_COUNTED))) {
    const places = Array.from({ length: TRIES }, (_, attempt) => ({
      x: 12 + chance(`${name} x ${attempt}`) * (width - 24),
      y: horizon + 28 + chance(`${name} y ${attempt}`) * depth,
    }));
    const place = places.find(isFree);
    if (place) placed.push({ ...place, shapes, scale: 0.85 + 0.35 * chance(`${name} size`) });
  }
  return placed;
}
