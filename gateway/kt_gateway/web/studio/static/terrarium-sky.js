// The hour and the weather.

import { TAU, chance, mix } from "./terrarium-pen.js";

const [SUNRISE, SUNSET, DAY, TWILIGHT] = [6 * 60, 19 * 60, 24 * 60, 60];
const WEATHER = {
  clear: { gloom: 0, clouds: 1.5, drops: 0 },
  cloudy: { gloom: 0.3, clouds: 7, drops: 0 },
  rain: { gloom: 0.62, clouds: 10, drops: 1 },
  storm: { gloom: 0.92, clouds: 14, drops: 2 },
};
const CLOUD = "M-46 14a15 15 0 0 1 3-30a23 23 0 0 1 42-9a18 18 0 0 1 31 10a15 15 0 1 1 8 29Z";
const BOLT = { path: "M4 0L-13 34H-1L-9 66L17 24H4L16 0Z", fill: "#ffe46b", stroke: "#fff6c7" };
const SUN = [
  { ellipse: [0, 0, 38, 38], fill: "#ffe9a033" },
  { ellipse: [0, 0, 30, 30], fill: "#ffe9a066" },
  { ellipse: [0, 0, 22, 22], fill: "#ffd95e" },
];
const MOON = [
  { ellipse: [0, 0, 30, 30], fill: "#fdf3cf14" },
  { path: "M4-19A19 19 0 1 0 19 6A16 16 0 0 1 4-19Z", fill: "#fdf3cf" },
];
const STAR = { path: "M0-4Q0 0 4 0Q0 0 0 4Q0 0-4 0Q0 0 0-4Z", fill: "#fff8dc" };
const DROP = { path: "M0 0V11", stroke: "#e6f1ff", width: 1.5 };
const FLAKE = { ellipse: [0, 0, 2.6, 2.6], fill: "#ffffff", stroke: "#8fa6c655", width: 1 };

/** `sun` goes from -1 at night, through 0 as it rises or sets, to 1 by day. */
export function lightAt(minute, sky) {
  const sun = Math.max(-1, Math.min(1, Math.min(minute - SUNRISE, SUNSET - minute) / TWILIGHT));
  const night = (1 - sun) / 2;
  return { sun, night, dark: 0.62 * night ** 1.7 + 0.36 * WEATHER[sky].gloom * (1 - 0.7 * night) };
}

/** A still picture has four times of day. */
export function stillMinute(minute) {
  const near = [SUNRISE, SUNSET].find((edge) => Math.abs(minute - edge) < TWILIGHT / 2);
  return near ?? (minute > SUNRISE && minute < SUNSET ? 15 * 60 : 3 * 60);
}

export function drawSky(pen, view, time) {
  const { width, horizon, theme, light, sky } = view;
  const { gloom } = WEATHER[sky];
  const grey = mix("#566180", "#171c30", light.night);
  const toward = light.sun > 0 ? theme.day : theme.night;
  const colors = theme.dusk.map((color, at) => mix(mix(color, toward[at], Math.abs(light.sun)), grey, gloom));
  pen.wash(0, horizon + 2, width, colors);
  pen.at({ alpha: Math.max(-light.sun, 0) * (1 - 1.6 * gloom) }, () => drawStars(pen, view, time));
  pen.at({ alpha: 1.3 - 1.6 * gloom }, () => drawSunOrMoon(pen, view));
  drawClouds(pen, view, time);
  if (sky === "storm") drawLightning(pen, view, time);
}

function drawStars(pen, { width, horizon }, time) {
  for (let star = 0; star < width / 18; star++) {
    const [x, y, size] = ["x", "y", "size"].map((part) => chance(`star ${part} ${star}`));
    const alpha = 0.65 + 0.35 * Math.sin(time * 1.3 + x * 90);
    pen.stamp({ x: x * width, y: y * horizon * 0.8, scale: 0.4 + size * 0.7, alpha }, STAR);
  }
}

function drawSunOrMoon(pen, { width, horizon, minute }) {
  const isDay = minute >= SUNRISE && minute <= SUNSET;
  const [rose, lasts] = isDay ? [SUNRISE, SUNSET - SUNRISE] : [SUNSET, DAY - SUNSET + SUNRISE];
  const along = ((minute - rose + DAY) % DAY) / lasts;
  const y = horizon - 50 - Math.sin(along * Math.PI) * (horizon - 96);
  pen.stamp({ x: width * (0.08 + 0.84 * along), y }, ...(isDay ? SUN : MOON));
}

function drawClouds(pen, { width, horizon, theme, light, sky }, time) {
  const { gloom, clouds } = WEATHER[sky];
  const count = Math.ceil(clouds * Math.max(width / 900, 0.55));
  const lap = width + 200;
  const white = mix("#ffffff", theme.dusk[1], 0.6 * (1 - Math.abs(light.sun)));
  for (let cloud = 0; cloud < count; cloud++) {
    const [start, y, near] = ["x", "y", "near"].map((part) => chance(`cloud ${part} ${cloud}`));
    const x = (((cloud + 0.3 + start * 0.5) / count) * lap + time * (3 + 4 * near + 9 * gloom)) % lap;
    const shade = mix(white, "#3d4458", gloom * (0.95 - 0.35 * near));
    const place = { x: x - 100, y: 24 + y * horizon * 0.3, scale: 0.7 + 0.45 * near + 0.3 * gloom };
    pen.stamp(place, { path: CLOUD, fill: mix(shade, "#303a63", 0.75 * light.night ** 2) });
  }
}

/** A bolt fades away. The picture never flashes. */
function drawLightning(pen, { width }, time) {
  const [strike, age] = [Math.floor(time / 3), time % 3];
  const x = width * (0.15 + 0.7 * chance(`bolt ${strike}`));
  pen.stamp({ x, y: 62, alpha: 3 - 1.2 * age, scale: 1.15 }, BOLT);
}

export function drawWeather(pen, { width, height, falls, sky }, time) {
  const { drops } = WEATHER[sky];
  const snows = falls === "snow";
  const slant = drops * 0.14;
  const count = drops * Math.min((width * height) / 5500, 300);
  for (let drop = 0; drop < count; drop++) {
    const [across, down, near] = ["x", "y", "near"].map((part) => chance(`drop ${part} ${drop}`));
    const speed = (snows ? 22 * drops : 260) * (1 + near);
    const y = 50 + ((down * height + time * speed) % (height - 80));
    const drift = snows ? 9 * Math.sin(time + across * 9 * TAU) : 0;
    const x = width - ((across * width + y * slant + drift) % width);
    pen.stamp({ x, y, turn: slant, scale: 0.7 + 0.5 * near, alpha: snows ? 0.95 : 0.65 }, snows ? FLAKE : DROP);
  }
}
