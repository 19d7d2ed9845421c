// How each state looks at a moment in time. Each of the stream's has a sign, so none needs motion.

import { INK, TAU } from "./terrarium-pen.js";

const PAPER = { fill: "#fffdf6", stroke: INK, width: 1.8 };
const AMBER = { ...PAPER, fill: "#ffc847" };
const BUBBLE = "M-10-16H10A12 12 0 0 1 22-4V4A12 12 0 0 1 10 16H2L-12 25L-9 16A12 12 0 0 1-22 4V-4A12 12 0 0 1-10-16Z";
const THOUGHT = "M-14 12A10 10 0 0 1-16-7A11 11 0 0 1 2-13A11 11 0 0 1 18-5A10 10 0 0 1 12 13A11 11 0 0 1-2 14A9 9 0 0 1-14 12Z";
const SMILE = { path: "M-4 0Q0 4 4 0", stroke: INK };
const GRIN = { path: "M-5.5-1H5.5A5.5 6 0 0 1-5.5-1Z", fill: "#a8404f", stroke: INK, width: 1.5 };
const FLAT = { path: "M-3 1H3", stroke: INK };
const WOBBLE = { path: "M-6 2Q-3-2 0 1T6 0", stroke: INK };
const STAR = { path: "M0-7L2-2L7-2L3 2L4 7L0 4L-4 7L-3 2L-7-2L-2-2Z", fill: "#ffd95e", stroke: INK, width: 1.2 };
const ZED = [
  { path: "M-5-5H5L-5 5H5", stroke: "#46508c", width: 5.5 },
  { path: "M-5-5H5L-5 5H5", stroke: "#ffffff", width: 2.4 },
];
const COG = [
  { path: "M0-10V10M-10 0H10M-7-7L7 7M7-7L-7 7", stroke: "#52708f", width: 4.4 },
  { ellipse: [0, 0, 8.5, 8.5], fill: "#52708f" },
  { ellipse: [0, 0, 3.6, 3.6], fill: PAPER.fill },
];
const HAMMER = [
  { rect: [-2, -26, 4.5, 31], round: 2, fill: "#c98d52", stroke: INK, width: 1.5 },
  { rect: [-9, -33, 19, 11], round: 3, fill: "#aab6c4", stroke: INK, width: 1.5 },
];
const PENCIL = [
  { path: "M0 0L-3-7V-24H3V-7Z", fill: "#ffc847", stroke: INK, width: 1.4 },
  { rect: [-3, -28, 6, 5], round: 1.5, fill: "#ff8fa3", stroke: INK, width: 1.4 },
];
const LOCK = [
  { path: "M-5-2V-6A5 5 0 0 1 5-6V-2", stroke: INK, width: 2.6 },
  { rect: [-8.5, -3, 17, 13], round: 3, fill: INK },
  { path: "M0 2V5.5", stroke: AMBER.fill, width: 2.6 },
];
const QUERY = [
  { path: "M-5-5C-5-12 6-12 6-5C6-1 0-1 0 3", stroke: INK, width: 3.4 },
  { ellipse: [0, 9, 2.1, 2.1], fill: INK },
];

const round = (height) => ({ ellipse: [0, 1.5, 3.2, height], fill: "#a8404f", stroke: INK, width: 1.5 });
const wave = (time, seconds) => Math.sin((time / seconds) * TAU);
const bubble = (paint, draw) => (pen) => {
  pen.draw({ path: BUBBLE, ...paint });
  draw(pen);
};

export const POSES = {
  idle: (time) => ({
    squash: 0.13 + 0.025 * wave(time, 4),
    eyes: "shut",
    gaze: [0, 3],
    mouth: { ellipse: [0, 1, 2, 1.8 - 0.6 * wave(time, 4)], fill: INK },
    hands: [[-24, -13], [24, -13]],
    sign(pen) {
      for (const zed of [0, 1, 2]) {
        const risen = (time / 5 + zed / 3) % 1;
        const place = { x: -12 + 26 * risen, y: 40 - 48 * risen, scale: 0.55 + 0.7 * risen, turn: 0.15 };
        pen.stamp({ ...place, alpha: 3 * Math.sin(risen * Math.PI) }, ...ZED);
      }
    },
  }),

  awake: (time) => ({
    hop: 5 * Math.max(wave(time, 0.9), 0),
    eyes: "glad",
    mouth: GRIN,
    hands: [[-37, -32], [37, -32]],
    sign: bubble(PAPER, (pen) => pen.draw({ path: "M-8 0L-2 6L9-7", stroke: "#2f9461", width: 4 })),
  }),

  thinking: (time) => ({
    lean: 0.05 * wave(time, 3.5),
    gaze: [3, -3],
    mouth: FLAT,
    hands: [[-33, -20], [11, -24]],
    sign(pen) {
      pen.draw({ path: THOUGHT, ...PAPER }, { ellipse: [-11, 22, 4, 3.5], ...PAPER }, { ellipse: [-16, 31, 2.3, 2.3], ...PAPER });
      for (const dot of [-1, 0, 1]) {
        pen.draw({ ellipse: [dot * 9, 1 - 3 * Math.max(wave(time - dot * 0.2, 1.3), 0), 2.7, 2.7], fill: INK });
      }
    },
  }),

  writing(time) {
    const tip = { x: 2 + 5 * wave(time, 1.6), y: -13 + 1.5 * wave(time, 0.25) };
    return {
      gaze: [0, 2],
      mouth: SMILE,
      hands: [[-19, -14], [tip.x + 12, tip.y - 7]],
      held(pen) {
        pen.draw({ rect: [-17, -23, 30, 21], round: 2, ...PAPER }, { path: "M-10-17H2M-10-12H-2", stroke: "#8a93ad", width: 1.5 });
        pen.stamp({ ...tip, turn: 0.95 }, ...PENCIL);
      },
      sign: bubble(PAPER, (pen) => {
        const last = -8 + 14 * ((time / 1.6) % 1);
        pen.draw({ path: `M-12-7H12M-12 0H9M-12 7H${last}`, stroke: "#52708f", width: 2.6 });
      }),
    };
  },

  tool(time) {
    const swing = Math.abs(wave(time, 1.1));
    return {
      lean: 0.06 * (1 - swing),
      gaze: [4, 2],
      mouth: SMILE,
      hands: [[-31, -22], [33, -22]],
      held(pen) {
        pen.draw({ rect: [46, -13, 24, 13], round: 3, fill: "#b5805a", stroke: INK, width: 1.5 });
        pen.stamp({ x: 33, y: -22, turn: 1.45 - 1.1 * swing }, ...HAMMER);
      },
      sign: bubble(PAPER, (pen) => pen.stamp({ turn: time * 1.4 }, ...COG)),
    };
  },

  approval: (time) => ({
    hop: 3 * Math.max(wave(time, 1.2), 0),
    mouth: round(2.6),
    hands: [[-38 + 3 * wave(time, 0.6), -50], [33, -20]],
    sign: bubble(AMBER, (pen) => pen.stamp({ turn: 0.12 * wave(time, 1.2) }, ...LOCK)),
  }),

  asking: (time) => ({
    lean: -0.13 + 0.03 * wave(time, 3),
    mouth: SMILE,
    hands: [[-39, -29], [39, -29]],
    sign: bubble(AMBER, (pen) => pen.draw(...QUERY)),
  }),

  speaking: (time, toward) => ({
    lean: 0.08 * toward,
    gaze: [6 * toward, 0],
    mouth: round(3 + 1.6 * wave(time, 0.35)),
    hands: [[-31 * toward, -19], [39 * toward, -33 + 3 * wave(time, 0.9)]],
    sign: bubble(PAPER, (pen) => {
      for (const bar of [-2, -1, 0, 1, 2]) {
        const height = 7 - 2 * Math.abs(bar) + 2 * wave(time + bar * 0.17, 0.6);
        pen.draw({ path: `M${bar * 6} ${-height}V${height}`, stroke: "#7a5bc7", width: 3.2 });
      }
    }),
  }),

  failed: (time) => ({
    squash: 0.06,
    lean: 0.08 * wave(time, 2),
    eyes: "dazed",
    mouth: WOBBLE,
    hands: [[-35, -12], [35, -12]],
    held(pen) {
      for (const star of [0, 1, 2]) {
        const angle = time * 2 + (star * TAU) / 3;
        pen.stamp({ x: 34 * Math.cos(angle), y: -68 + 7 * Math.sin(angle) }, STAR);
      }
    },
    sign: bubble({ ...PAPER, fill: "#ffd5cc" }, (pen) => pen.draw({ path: "M-6-6L6 6M6-6L-6 6", stroke: "#b5392a", width: 4 })),
  }),

  /** The next three are for an idle character that is up and about. */
  standing: (time) => ({ squash: 0.015 * wave(time, 3), gaze: [4 * wave(time, 6), 0], mouth: SMILE }),

  walking: (time, toward) => ({
    hop: 3 * Math.abs(wave(time, 0.8)),
    lean: 0.05 * toward + 0.05 * wave(time, 0.8),
    gaze: [6 * toward, 0],
    mouth: SMILE,
  }),

  chasing: (time, toward) => ({
    hop: 8 * Math.abs(wave(time, 0.5)),
    lean: 0.14 * toward,
    gaze: [7 * toward, 0],
    mouth: GRIN,
    hands: [[-37, -34], [37, -34]],
  }),

  /** A file is held over it. */
  catching: (time) => ({
    hop: 7 * Math.abs(wave(time, 0.8)),
    squash: -0.05,
    gaze: [0, -4],
    mouth: GRIN,
    hands: [[-36, -54], [36, -54]],
    sign: bubble(PAPER, (pen) => pen.draw({ path: "M0-9V3M-5-2L0 3L5-2M-9 5V9H9V5", stroke: "#2f9461", width: 2.8 })),
  }),
};
