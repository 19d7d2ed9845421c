// A theme's music: a tune that wanders along its scale, over a slow bass.

const VOLUME = 0.05;
const BEATS_IN_A_BAR = 8;
const STEPS = [-2, -1, -1, 1, 1, 2];

export class Music {
  #audio; #score; #timer;
  #beat = 0;
  #degree = 0;

  /** Plays this music from the next beat on. With none, it stops and lets the speakers go. */
  play(score) {
    this.#score = score;
    if (score && !this.#audio) {
      this.#audio = new AudioContext();
      this.#playBeat();
    } else if (!score && this.#audio) {
      clearTimeout(this.#timer);
      this.#audio.close();
      this.#audio = null;
    }
  }

  #playBeat = () => {
    const { root, scale, tempo } = this.#score;
    const seconds = 60 / tempo;
    const noteAt = (degree) => root + 12 * Math.floor(degree / scale.length) + scale[degree % scale.length];
    if (this.#beat++ % BEATS_IN_A_BAR === 0) this.#sound(noteAt(pick([0, 0, 3, 4])) - 12, seconds * BEATS_IN_A_BAR);
    if (Math.random() < 0.7) {
      const top = 2 * scale.length;
      this.#degree = Math.abs(top - Math.abs(top - this.#degree - pick(STEPS))); // It turns back at each end.
      this.#sound(noteAt(this.#degree), seconds * 3);
    }
    this.#timer = setTimeout(this.#playBeat, seconds * 1000);
  };

  /** `note` is a MIDI number. It swells briefly and then fades, so that it never clicks. */
  #sound(note, seconds) {
    const now = this.#audio.currentTime;
    const tone = new OscillatorNode(this.#audio, { type: this.#score.wave, frequency: 440 * 2 ** ((note - 69) / 12) });
    const loudness = new GainNode(this.#audio, { gain: 0 });
    loudness.gain.setValueAtTime(0, now).linearRampToValueAtTime(VOLUME, now + 0.04);
    loudness.gain.exponentialRampToValueAtTime(VOLUME / 500, now + seconds);
    tone.connect(loudness).connect(this.#audio.destination);
    tone.start(now);
    tone.stop(now + seconds);
  }
}

const pick = (choices) => choices[Math.floor(Math.random() * choices.length)];
