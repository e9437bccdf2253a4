// Reads pasted rows of numbers, and draws a forecast.

const WIDTH = 720;
const HEIGHT = 180;
const MARGIN = { left: 64, other: 10 };
const COMMA = /^[-+]?\d+,\d+$/;
const THOUSANDS = /^[-+]?[1-9]\d{0,2},\d{3}$/;
const NUMBER = /^[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?$/i;

// At horizon 0 the targets are estimated, and never read.
export function columnsRead({ columns, targets, horizon }) {
  return columns.filter((name) => horizon > 0 || !targets.includes(name));
}

// The last `lookback` rows. A header picks the columns by name; without one, dates before them are skipped.
export function readHistory(text, model) {
  const columns = columnsRead(model);
  const { lookback } = model;
  const separator = ["\t", ";", ","].find((mark) => text.includes(mark)) ?? /\s+/;
  const split = (line) => line.replace(/^ +| +$/g, "").split(separator);
  let rows = text
    .split("\n")
    .map((line, i) => ({ line: i + 1, cells: split(line).map((cell) => cell.trim().replace(/^"(.*)"$/, "$1")) }))
    .filter(({ cells }) => cells.some(Boolean));
  if (rows.length === 1 && columns.length === 1) {
    rows = rows[0].cells.filter(Boolean).map((cell) => ({ line: rows[0].line, cells: [cell] }));
  }

  const positions = ({ cells }) =>
    columns.map((name) => cells.findIndex((cell) => cell.toLowerCase() === name.toLowerCase()));
  const header = rows.findIndex((row) => !positions(row).includes(-1));
  const named = header < 0 ? null : positions(rows[header]);
  const width = rows[header]?.cells.length ?? Infinity;
  rows = rows.slice(header + 1);
  if (rows.length < lookback) throw new Error(`Expected at least ${lookback} rows. Received: ${rows.length}`);

  // With a decimal comma the two marks change places. 1,234 alone could be a thousand, so it is left to fail.
  const decimalComma = rows.some(({ cells }) => cells.some((cell) => COMMA.test(cell) && !THOUSANDS.test(cell)));
  const swap = (cell) => cell.replace(/[.,]/g, (mark) => (mark === "." ? "," : "."));
  return rows.slice(-lookback).map(({ line, cells }) => {
    if (cells.length > width) throw new Error(`Line ${line}: there are more values than the header has names.`);
    const plain = decimalComma ? cells.map(swap) : cells;
    const first = plain.findIndex((cell) => NUMBER.test(cell));
    const values = named ? named.map((i) => plain[i] ?? "") : plain.slice(Math.max(first, 0));
    if (values.length !== columns.length || !values.every((value) => NUMBER.test(value) || (named && !value))) {
      const expected = `one number for each of ${columns.join(", ")}`;
      throw new Error(`Line ${line}: expected ${expected}. Received: ${cells.join(" | ")}`);
    }
    return model.columns.map((name) => Number(values[columns.indexOf(name)] || NaN));
  });
}

export const short = (value) => `${Number(value.toPrecision(4))}`;

function shape(tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

export function plot(history, forecast, lower, upper) {
  const known = history.filter(Number.isFinite);
  const past = known.length ? known.slice(-Math.max(3 * forecast.length, 24)) : forecast.slice(0, 1);
  const now = past.length - 1;
  const all = [...past, ...forecast, ...lower, ...upper];
  const [low, high] = [Math.min(...all), Math.max(...all)];
  const x = (step) => MARGIN.left + (step / (now + forecast.length)) * (WIDTH - MARGIN.left - MARGIN.other);
  const y = (value) => MARGIN.other + ((high - value) / (high - low || 1)) * (HEIGHT - 2 * MARGIN.other);
  const points = (values, from) => values.map((value, i) => `${x(from + i)},${y(value)}`);
  const ahead = (values) => points([past[now], ...values], now);
  const label = (value) => shape("text", { x: MARGIN.left - 8, y: y(value) + 4, "text-anchor": "end" }, short(value));
  return shape(
    "svg",
    { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img" },
    shape("title", {}, `Forecast: ${forecast.map(short).join(", ")}`),
    shape("polygon", { class: "interval", points: [...ahead(upper), ...ahead(lower).reverse()].join(" ") }),
    shape("polyline", { class: "history", points: points(past, 0).join(" ") }),
    shape("polyline", { class: "forecast", points: ahead(forecast).join(" ") }),
    label(low),
    label(high),
  );
}
