// What the three screens show.

import { $, element, percent } from "./words.js";

const line = (text) => text && element("p", {}, text);
const table = (rows) =>
  element("table", {}, ...rows.map((cells) => element("tr", {}, ...cells.map((cell) => element("td", {}, cell)))));

/** Where the answer isn't `ok`, what to do stands in its place. */
export function verdict(words, answer, leaves) {
  const key = answer.elsewhere ? "elsewhere" : answer.status;
  const [title, ...lines] =
    key === "ok"
      ? [
          words.answer(answer),
          words.say("sure", { share: percent(Math.min(answer.confidence, 0.99)) }),
          ...words.advice(answer),
        ]
      : [words.say(key), words.say(`${key}_advice`)];
  const many = leaves > 1 && words.say("of_leaves", { count: leaves });
  return element("div", { className: `verdict ${key}` }, element("h2", {}, title), ...[...lines, many].map(line));
}

/** One photo, with the buttons that confirm or correct it. */
export function leaf(words, record, pictures, { confirm, correct }) {
  const { answer, confirmed } = record;
  const image = element("img", { alt: "" });
  image.onload = () => URL.revokeObjectURL(image.src);
  pictures.then((found) => {
    if (found) image.src = URL.createObjectURL(found.small);
  });
  const ok = answer.status === "ok";
  const said = ok ? words.answer(answer) : words.say(answer.elsewhere ? "elsewhere" : answer.status);
  const buttons = [
    ok && !confirmed && element("button", { onclick: () => confirm(record) }, words.say("right")),
    element("button", { onclick: () => correct(record) }, words.say(ok || confirmed ? "correct" : "label")),
  ];
  const text = confirmed ? words.say("confirmed", { answer: words.answer(confirmed) }) : said;
  return element("div", { className: "leaf" }, image, line(text), element("div", { className: "row" }, ...buttons));
}

/** A photo counts by what its user said, or else by an answer that is `ok`. */
export function tallies(words, records) {
  const plots = new Map();
  for (const { plot, confirmed, answer } of records.toReversed()) {
    const known = confirmed ?? (answer.status === "ok" && answer);
    const counts = plots.get(plot) ?? new Map();
    const name = known ? words.answer(known) : words.say("no_answer");
    plots.set(plot, counts.set(name, (counts.get(name) ?? 0) + 1));
  }
  return [...plots].map(([plot, counts]) => {
    const rows = [...counts].sort((a, b) => b[1] - a[1]).map(([name, count]) => [name, String(count)]);
    return element("div", {}, element("h2", {}, plot || words.say("no_plot")), table(rows));
  });
}

export function about(words, facts) {
  const { scores } = facts;
  const [low, high] = scores?.accuracy_interval.map(percent) ?? [];
  const shareOf = (name) => (typeof scores?.recall[name] === "number" ? percent(scores.recall[name]) : "");
  return [
    line(facts.synthetic && words.say("synthetic")),
    line(
      scores
        ? words.say("accuracy", { share: percent(scores.accuracy), count: scores.n, low, high })
        : words.say("no_scores"),
    ),
    line(scores?.grade && words.say("grade_accuracy", { share: percent(scores.grade) })),
    line(scores?.inflated && words.say("inflated")),
    element("h2", {}, words.say(scores ? "recall" : "classes")),
    table(facts.classes.map((name) => [words.label(name), shareOf(name)])),
    line(words.say("limits")),
    line(words.say("install")),
    line(words.say("version", facts)),
  ].filter(Boolean);
}

/** Resolves to the button that was pressed, and what was chosen. Only the user's own earlier choice is filled in. */
export function askForLabel(words, facts, confirmed) {
  const choice = (name, value, text, several, checked) =>
    element(
      "label",
      {},
      element("input", { type: several ? "checkbox" : "radio", required: !several, name, value, checked }),
      text,
    );
  const several = facts.task === "multilabel";
  $("choices").replaceChildren(
    ...facts.classes.map((name) => choice("label", name, words.label(name), several, confirmed?.labels.includes(name))),
    ...facts.beside.map((grade) => choice("grade", grade, words.grade(grade), false, confirmed?.grade === grade)),
  );
  const dialog = $("correction");
  dialog.returnValue = "cancel";
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.onclose = () => {
      const form = new FormData(dialog.firstElementChild);
      resolve([dialog.returnValue, { labels: form.getAll("label"), grade: form.get("grade") }]);
    };
  });
}
