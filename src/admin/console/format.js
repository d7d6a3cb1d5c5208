// Numbers and times in words. A figure that is not known is a dash.

/** @typedef {number | null | undefined} Figure */

/** @type {(format: (value: number) => string) => (value: Figure) => string} */
const orDash = (format) => (value) => (value === null || value === undefined || Number.isNaN(value) ? "–" : format(value));

/** @type {(value: number, units: [number, string][]) => string} */
function scaled(value, units) {
  const [size, unit] = units.findLast(([least]) => value >= least * 0.9995) ?? units[0];
  return `${(value / size).toLocaleString("en", { maximumSignificantDigits: 3 })}${unit}`;
}

export const count = orDash((value) => value.toLocaleString("en"));

export const rate = orDash((value) => scaled(value, [[1, ""], [1e3, "k"], [1e6, "M"]]));

export const percent = orDash((share) => `${Math.round(share * 100)}%`);

export const bytes = orDash((value) => scaled(value, [[1, " B"], [1e3, " kB"], [1e6, " MB"], [1e9, " GB"], [1e12, " TB"]]));

export const duration = orDash((ms) => scaled(ms, [[1, " ms"], [1e3, " s"], [6e4, " min"], [36e5, " h"], [864e5, " d"]]));

/** In the browser's time zone, as the field for seeking is. */
export const time = orDash((ms) => {
  const date = new Date(ms);
  if (ms < 0 || Number.isNaN(date.getTime())) return String(ms);
  return `${date.toLocaleString("sv")}.${String(date.getMilliseconds()).padStart(3, "0")}`;
});
