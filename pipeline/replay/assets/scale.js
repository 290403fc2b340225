// Times are microseconds since the epoch, which a double holds exactly.
const SECOND = 1e6;
const micros = (time) => Date.parse(`${time.slice(0, 19)}Z`) * 1000 + Number(time.slice(20, 26));
const clock = (time, length = 8) => new Date(Math.floor(time / 1000)).toISOString().slice(11, 11 + length);

const START = micros(timeline.since);
const END = Math.max(micros(timeline.until), START + 1);
const entries = timeline.entries.map((entry) => ({ ...entry, at: micros(entry.time) }));

// A span includes its end only where the timeline ends.
const spanAt = (lane, time) => lane?.spans?.findLast(({ since, until }) => micros(since) <= time && (time < micros(until) || until === timeline.until));

function duration(length) {
  const seconds = Math.round(length / SECOND);
  if (seconds < 60) return `${seconds} s`;
  if (seconds < 3600) return `${Math.floor(seconds / 60)} min ${seconds % 60} s`;
  return `${Math.floor(seconds / 3600)} h ${Math.floor(seconds / 60) % 60} min`;
}

// Maps a time to a share of the width, and back. A cause takes milliseconds and its effect minutes, so when
// compressed, the stretch between two moments gets room by a root of its length.
function makeScale(compressed) {
  const knots = [...new Set([START, ...entries.flatMap(({ at, until }) => (until ? [at, micros(until)] : at)), END])].sort((a, b) => a - b);
  const power = !compressed ? 1 : knots.length > 40 ? 0.75 : 0.4; // or a burst of moments would take all the room
  const room = [0];
  for (let i = 1; i < knots.length; i++) room.push(room[i - 1] + (knots[i] - knots[i - 1]) ** power);
  const shares = room.map((value) => value / room.at(-1));
  const interpolate = (from, to, value) => {
    const i = from.findIndex((knot) => knot > value);
    if (i <= 0) return i ? to.at(-1) : to[0];
    return to[i - 1] + ((to[i] - to[i - 1]) * (value - from[i - 1])) / (from[i] - from[i - 1]);
  };
  return {
    ticks: compressed && knots.length > 3 ? knots : Array.from({ length: 9 }, (_, i) => START + ((END - START) * i) / 8),
    share: (time) => interpolate(knots, shares, time),
    time: (share) => Math.round(interpolate(shares, knots, share)),
  };
}
