// Numbers and times, as short as they can be and still be read from across a room.

const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

export function count(number) {
  return number < 10_000 ? Math.round(number).toLocaleString("en") : compact.format(number);
}

export function percent(share) {
  return `${Math.round(100 * share)}%`;
}

export function duration(seconds) {
  if (seconds < 0.00995) return `${(1000 * seconds).toFixed(1)} ms`;
  if (seconds < 0.9995) return `${Math.round(1000 * seconds)} ms`;
  if (seconds < 100) return `${seconds.toFixed(1)} s`;
  if (seconds < 6000) return `${Math.round(seconds / 60)} min`;
  return `${(seconds / 3600).toFixed(1)} h`;
}

// In the browser's zone, with the date unless that is today's.
export function moment(time) {
  if (!time) return "";
  const date = new Date(time);
  const today = date.toDateString() === new Date().toDateString();
  const day = today ? undefined : "medium";
  return date.toLocaleString([], { dateStyle: day, timeStyle: "medium", hourCycle: "h23" });
}
