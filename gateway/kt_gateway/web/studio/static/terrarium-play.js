// Idle characters wander, and chase a ball. It all happens in the browser, in pixels and seconds.

import { INK } from "./terrarium-pen.js";

const [WALK, RUN, HURRY] = [24, 130, 700];
const [GRAVITY, BOUNCE, FRICTION] = [900, 0.6, 1.4];
const [FLIGHT_SECONDS, GAME_SECONDS] = [0.9, 14];
const REACH = 44; // from a character's middle to a ball that it can kick
const ELBOW_ROOM = 66;
const BALL = [
  { ellipse: [0, 0, 10, 10], fill: "#e5594f", stroke: INK, width: 1.8 },
  { path: "M-8-3Q0 5 8-3", stroke: "#fffdf6", width: 3 },
];

const between = (low, high) => low + Math.random() * (high - low);
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
const distance = (a, b) => Math.hypot(b.x - a.x, b.y - a.y);

export class Play {
  ball = null; // x and y are on the ground, and z is above it
  #walkers = new Map();

  /** It comes from the front, and first lands at `to`. */
  throwBall(to, { width, height }) {
    const from = { x: width / 2, y: height };
    const [vx, vy] = [(to.x - from.x) / FLIGHT_SECONDS, (to.y - from.y) / FLIGHT_SECONDS];
    this.ball = { ...from, z: 0, vx, vy, vz: (GRAVITY * FLIGHT_SECONDS) / 2, age: 0 };
  }

  /** Moves everything on, and returns the residents as they now stand. */
  step(view, seconds) {
    if (this.ball) moveBall(this.ball, view, seconds);
    if (this.ball?.age > GAME_SECONDS) this.ball = null;
    const walkers = view.residents.map((home) => this.#walkers.get(home.id) ?? { x: home.x, y: home.y, rest: 0 });
    this.#walkers = new Map(view.residents.map(({ id }, index) => [id, walkers[index]]));
    const players = walkers.filter((_, index) => view.residents[index].state === "idle");
    return view.residents.map((home, index) => {
      const walker = walkers[index];
      let { state } = home;
      if (state !== "idle") goToWork(walker, home, seconds);
      else if (this.ball) state = chase(walker, home, this.ball, players, seconds);
      else state = wander(walker, home, seconds);
      walker.x = clamp(walker.x, 30, view.width - 30);
      return { ...home, x: walker.x, y: walker.y, heading: walker.heading, state };
    });
  }
}

function moveBall(ball, { width, height, horizon }, seconds) {
  ball.age += seconds;
  ball.z += (ball.vz - (GRAVITY * seconds) / 2) * seconds;
  ball.vz -= GRAVITY * seconds;
  if (ball.z <= 0) Object.assign(ball, { z: 0, vz: -ball.vz * BOUNCE });
  const slowed = ball.age > FLIGHT_SECONDS ? Math.exp(-FRICTION * seconds) : 1;
  for (const [axis, speed, low, high] of [["x", "vx", 14, width - 14], ["y", "vy", horizon + 14, height - 34]]) {
    const free = ball[axis] + ball[speed] * seconds;
    const hitsWall = ball[speed] < 0 ? free < low : free > high;
    ball[axis] = clamp(free, low, high);
    ball[speed] *= hitsWall ? -BOUNCE : slowed;
  }
}

/** Takes one step, and says whether it has arrived. */
function approach(walker, goal, step) {
  const left = distance(walker, goal);
  if (left > step) walker.heading = goal.x - walker.x;
  for (const axis of ["x", "y"]) walker[axis] += (goal[axis] - walker[axis]) * (left > step ? step / left : 1);
  return left <= step;
}

function goToWork(walker, home, seconds) {
  approach(walker, home, HURRY * seconds);
  Object.assign(walker, { heading: 0, stroll: null, rest: 0 });
}

/** It keeps within its own link, so that a click on it still opens its chat. */
function wander(walker, home, seconds) {
  if ((walker.rest -= seconds) > 0) return walker.naps ? "idle" : "standing";
  walker.stroll ??= { x: between(-1, 1), y: between(-26, 0) };
  const goal = { x: home.x + walker.stroll.x * home.room, y: home.y + walker.stroll.y * home.scale };
  const speed = distance(walker, home) > home.room + 30 * home.scale ? RUN : WALK;
  if (approach(walker, goal, speed * home.scale * seconds)) {
    const naps = Math.random() < 0.35;
    Object.assign(walker, { stroll: null, naps, rest: naps ? between(8, 20) : between(1, 4) });
  }
  return "walking";
}

function chase(walker, { scale }, ball, players, seconds) {
  walker.rest = 0;
  if (distance(walker, ball) > REACH * scale) {
    approach(walker, ball, RUN * scale * seconds);
  } else if (ball.z < 20 && ball.vz <= 0) {
    const way = Math.random() < 0.5 ? -1 : 1;
    Object.assign(ball, { vx: way * between(200, 480), vy: between(-120, 120), vz: between(220, 420) });
  }
  for (const other of players) {
    const isInTheWay = other !== walker && distance(walker, other) < ELBOW_ROOM * scale;
    if (isInTheWay) walker.x += (Math.sign(walker.x - other.x) || 1) * RUN * scale * seconds;
  }
  return "chasing";
}

export function drawBall(pen, { x, y, z, age }) {
  pen.at({ x, y, scale: 1.2, alpha: GAME_SECONDS - age }, () => {
    pen.stamp({ alpha: 0.18 }, { ellipse: [0, 0, 10, 3], fill: "#101828" });
    pen.stamp({ y: -10 - z, turn: x / 12 }, ...BALL);
  });
}
