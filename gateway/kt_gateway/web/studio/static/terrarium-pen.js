// Draws shapes as packs describe them, in the light of the hour.

export const INK = "#3b3040";
export const TAU = 2 * Math.PI;

const NIGHT = "#16246b";
const outlines = new WeakMap();

export function mix(from, to, share) {
  const channel = (at) => {
    const [a, b] = [from, to].map((color) => parseInt(color.slice(at, at + 2), 16));
    return Math.round(a + (b - a) * share).toString(16).padStart(2, "0");
  };
  return share ? `#${channel(1)}${channel(3)}${channel(5)}` : from;
}

/** A number from 0 to 1 that looks random, and is the same for the same text. */
export function chance(text) {
  let hash = 2166136261;
  for (const character of text) hash = Math.imul(hash ^ character.codePointAt(0), 16777619);
  hash = Math.imul(hash ^ (hash >>> 15), 2246822507);
  return ((hash ^ (hash >>> 13)) >>> 0) / 2 ** 32;
}

export class Pen {
  /** `dark` is how far colours lean to the night's, from 0 to 1. */
  constructor(context, dark = 0) {
    this.context = context;
    this.dark = dark;
  }

  lit(color) {
    return mix(color, NIGHT, this.dark);
  }

  draw(...shapes) {
    const { context } = this;
    context.lineCap = context.lineJoin = "round";
    for (const shape of shapes) {
      if (!outlines.has(shape)) outlines.set(shape, outlineOf(shape));
      const paint = (color) => (shape.glow ? color : this.lit(color));
      if (shape.fill) {
        context.fillStyle = paint(shape.fill);
        context.fill(outlines.get(shape));
      }
      if (shape.stroke) {
        context.strokeStyle = paint(shape.stroke);
        context.lineWidth = shape.width ?? 2;
        context.stroke(outlines.get(shape));
      }
    }
  }

  /** Whatever `draw` draws is moved, turned, scaled and faded so. */
  at({ x = 0, y = 0, turn = 0, scale = 1, wide = 1, tall = 1, alpha = 1 }, draw) {
    const { context } = this;
    context.save();
    context.translate(x, y);
    context.rotate(turn);
    context.scale(scale * wide, scale * tall);
    context.globalAlpha *= Math.min(Math.max(alpha, 0), 1);
    draw();
    context.restore();
  }

  stamp(place, ...shapes) {
    this.at(place, () => this.draw(...shapes));
  }

  /** Fills a band across the whole picture, from one colour to another. */
  wash(top, bottom, width, colors) {
    const gradient = this.context.createLinearGradient(0, top, 0, bottom);
    colors.forEach((color, index) => gradient.addColorStop(index, this.lit(color)));
    this.context.fillStyle = gradient;
    this.context.fillRect(0, top, width, bottom - top);
  }
}

function outlineOf({ ellipse, rect, path, round }) {
  const outline = new Path2D(path ?? "");
  if (ellipse) outline.ellipse(...ellipse, 0, 0, TAU);
  if (rect) outline.roundRect(...rect, round ?? 0);
  return outline;
}
