// A form for each served model. Whatever comes from a user or a model is added as text, never as markup.
import { columnsRead, plot, readHistory, short } from "./forecast.js";

const SHOWN_CLASSES = 10;

function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

function bars({ classes, probabilities }) {
  const ranked = classes.map((name, i) => [name, probabilities[i]]).sort((a, b) => b[1] - a[1]);
  return ranked.slice(0, SHOWN_CLASSES).map(([name, value]) =>
    element(
      "div",
      { className: "bar" },
      element("span", {}, name),
      element("progress", { value, ariaLabel: name }),
      element("span", {}, `${(100 * value).toFixed(1)}%`),
    ),
  );
}

// B-PER and I-PER share a colour.
function hue(tag) {
  return [...tag.replace(/^[BIESLU]-/, "")].reduce((sum, c) => (sum * 31 + c.codePointAt(0) * 47) % 360, 0);
}

function tagged({ tags, scores, start, end, length }, text) {
  const characters = [...text]; // offsets count code points, and a string's indices do not
  const line = element("div", { className: "tagged", dir: "auto" });
  let position = 0;
  for (let i = 0; i < length; i++) {
    if (tags[i] === "O") continue;
    const mark = element("mark", { title: scores[i].toFixed(3) }, characters.slice(start[i], end[i]).join(""));
    mark.dataset.tag = tags[i];
    mark.style.setProperty("--hue", hue(tags[i]));
    line.append(characters.slice(position, start[i]).join(""), mark);
    position = end[i];
  }
  line.append(characters.slice(position).join(""));
  return [line];
}

function translated({ translation }) {
  return [element("div", { className: "translation", dir: "auto" }, translation)];
}

function forecasts(answer, history, model) {
  return model.targets.map((target, t) => {
    const past = history.map((row) => row[model.columns.indexOf(target)]);
    const [forecast, lower, upper] = ["forecast", "lower", "upper"].map((key) => answer[key].map((row) => row[t]));
    if (model.horizon === 0) {
      return element("div", {}, `${target}: ${short(forecast[0])} (${short(lower[0])} to ${short(upper[0])})`);
    }
    return element("figure", {}, element("figcaption", {}, target), plot(past, forecast, lower, upper));
  });
}

const textView = (show) => ({ prompt: () => "Text", read: (text) => text, show });
const VIEWS = new Map([
  ["classify", textView(bars)],
  ["tag", textView(tagged)],
  ["translate", textView(translated)],
  [
    "forecast",
    {
      prompt: (model) => `At least ${model.lookback} rows, oldest first, of: ${columnsRead(model).join(", ")}`,
      read: readHistory,
      show: forecasts,
    },
  ],
]);
const RAW_PROMPT = 'A request body, such as {"signature_name": "serving_default", "instances": [...]}';

async function post(url, body) {
  const response = await fetch(url, { method: "POST", body });
  if (!response.ok) throw new Error((await response.json()).error);
  return response.text();
}

async function result(url, model, typed) {
  const view = VIEWS.get(model.app);
  if (!view) return [element("div", {}, await post(url, typed))];
  const instance = view.read(typed, model);
  const json = JSON.stringify({ instances: [instance] });
  // A gap in a table of numbers is NaN, which the REST API takes and JSON.stringify writes as null.
  const { predictions } = JSON.parse(await post(url, Array.isArray(instance) ? json.replaceAll("null", "NaN") : json));
  return view.show(predictions[0], instance, model);
}

function section(model) {
  const url = `v1/models/${encodeURIComponent(model.name)}:predict`;
  const node = document.querySelector("template").content.firstElementChild.cloneNode(true);
  const find = (selector) => node.querySelector(selector);
  find("h2").textContent = `${model.name}, version ${model.version}`;
  find("code").textContent = `POST /${url}`;
  find("label span").textContent = VIEWS.get(model.app)?.prompt(model) ?? RAW_PROMPT;
  find("form").addEventListener("submit", async (event) => {
    event.preventDefault();
    find("button").disabled = true;
    try {
      find(".result").replaceChildren(...(await result(url, model, find("textarea").value)));
    } catch (error) {
      find(".result").replaceChildren(element("div", { className: "error" }, error.message));
    }
    find("button").disabled = false;
  });
  return node;
}

const models = await (await fetch("models")).json();
const sections = models.length ? models.map(section) : ["No model is loaded. Train one, then reload this page."];
document.querySelector("main").append(...sections);
