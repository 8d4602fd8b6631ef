// The labelling page. Names reach it only through `textContent`, so they stay text.

const CLASS_KEYS = "1234567890qwertyuiop";
const GRADE_KEYS = "asdfghjkl";
const $ = (id) => document.getElementById(id);
const percent = (share) => `${Math.round(100 * share)}%`;

let state;
let view = "one";
let shown = null; // The photo on the stage. Its guess stays as it was when it came.
let choice = null;
let grid;
let working = Promise.resolve();

function element(tag, text, properties = {}) {
  return Object.assign(document.createElement(tag), { textContent: text, ...properties });
}

function worded({ labels, grade }) {
  return (labels.join(" and ") || "no label") + (grade ? `, grade ${grade}` : "");
}

function complain(message) {
  $("error").textContent = message ?? "";
  $("error").hidden = !message;
}

async function ask(path, body) {
  const post = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  const response = await fetch(`api/${path}`, body && post).catch(() => {
    throw new Error("plantlit has stopped, so that wasn't saved. Start it again: all earlier labels are in the table.");
  });
  if (!response.ok) throw new Error((await response.json().catch(() => ({}))).error ?? response.statusText);
  return response.json();
}

// One thing at a time, in the order of the keys, so that a quick typist's key always meets the next photo.
function inTurn(work) {
  working = working.then(work).catch((error) => complain(error.message));
}

async function act(action, body = {}) {
  state = await ask(action, body);
  complain(state.failure);
  if (action !== "class") shown = null;
  if (view !== "one") await loadGrid(grid.label);
  draw();
}

function complete() {
  return shown && choice && (state.several || choice.labels.length) && (!state.grades.length || choice.grade);
}

async function accept() {
  if (view === "guessed") {
    const ids = [...$("tiles").children]
      .filter((tile) => tile.ariaPressed === "true")
      .map((tile) => Number(tile.value));
    if (ids.length) await act("label", { ids, ...grid.answer, grid: true });
  } else if (view === "one" && complete()) {
    await act("label", { ids: [shown.id], ...choice });
  }
}

async function pickClass(name) {
  if (!shown || name === undefined) return;
  const others = choice.labels.filter((label) => label !== name);
  choice.labels = !state.several ? [name] : others.length < choice.labels.length ? others : [...others, name];
  if (state.several || state.grades.length) draw();
  else await accept();
}

function pickGrade(grade) {
  if (!shown || grade === undefined) return;
  choice.grade = grade;
  draw();
}

function keyed(names, keys, picked, pick) {
  return names.map((name, at) => {
    const button = element("button", "", {
      ariaPressed: String(picked(name)),
      onclick: () => inTurn(() => pick(name)),
    });
    if (keys[at]) button.append(element("kbd", keys[at]), " ");
    button.append(element("bdi", name));
    return button;
  });
}

function drawHeader() {
  const { estimate } = state;
  $("progress").textContent = `${state.labelled} of ${state.total} labelled`;
  $("estimate").textContent =
    estimate?.n > 1
      ? `Its guesses are right for ${percent(estimate.accuracy)} (${percent(estimate.low)} to ${percent(estimate.high)}) ` +
        `of ${estimate.n} photos drawn at random`
      : "";
  for (const name of ["one", "guessed", "labelled"]) $(`show-${name}`).ariaPressed = String(view === name);
}

function draw() {
  drawHeader();
  $("one").hidden = view !== "one";
  $("many").hidden = view === "one";
  $("many").className = view;
  if (!shown && state.queue.length) {
    [shown] = state.queue;
    choice = structuredClone(shown.guess ?? shown.now) ?? { labels: [], grade: null };
    Object.assign($("photo"), { src: `photo/large/${shown.id}`, alt: shown.name, className: "" });
  }
  for (const { id } of state.queue.slice(1)) new Image().src = `photo/large/${id}`;
  $("photo").hidden = !shown;
  $("empty").hidden = Boolean(shown);
  $("empty").textContent = state.thinking
    ? "Looking through the photos…"
    : `Nothing is left to label. All is in ${state.table}.`;
  $("name").textContent = shown?.name ?? "";
  $("why").textContent = [shown?.why, shown?.now && `Now labelled ${worded(shown.now)}`].filter(Boolean).join(". ");
  $("accept").disabled = !complete();
  $("accept").replaceChildren(complete() ? `${worded(choice)} ` : "Choose below ", element("kbd", "Enter"));
  $("classes").replaceChildren(
    ...keyed(state.classes, CLASS_KEYS, (name) => Boolean(shown && choice.labels.includes(name)), pickClass),
  );
  $("grades").replaceChildren(
    ...keyed(state.grades, GRADE_KEYS, (name) => Boolean(shown) && choice.grade === name, pickGrade),
  );
  $("known").replaceChildren(...state.classes.map((name) => element("option", name)));
  $("grade-title").hidden = !state.grades.length;
  $("new").hidden = state.fixed;
  $("undo").disabled = !state.undoable;
}

function countPicked() {
  const count = $("tiles").querySelectorAll('[aria-pressed="true"]').length;
  $("accept-all").hidden = view !== "guessed" || !count;
  if (count && grid.answer)
    $("accept-all").replaceChildren(`These ${count} are ${worded(grid.answer)} `, element("kbd", "Enter"));
}

async function loadGrid(label) {
  const query = new URLSearchParams({ ...(label && { label }), ...(view === "labelled" && { labelled: "" }) });
  grid = await ask(`grid?${query}`);
  $("choice").hidden = !grid.choices.length;
  $("choice").replaceChildren(
    ...grid.choices.map(([name, count]) =>
      element("option", `${name} (${count})`, { value: name, selected: name === grid.label }),
    ),
  );
  const hints = { guessed: "Click each one that is wrong, to leave it out.", labelled: "Click one to correct it." };
  $("hint").textContent = grid.photos.length ? hints[view] : "Nothing yet: label some photos of two classes first.";
  $("tiles").replaceChildren(
    ...grid.photos.map(({ id, name }) => {
      const tile = element("button", "", { value: id, title: name, ariaPressed: "true" });
      tile.append(element("img", "", { loading: "lazy", alt: name, src: `photo/small/${id}` }));
      tile.onclick = () => inTurn(() => clickTile(tile));
      return tile;
    }),
  );
  countPicked();
}

async function clickTile(tile) {
  if (view === "labelled") {
    view = "one";
    await act("reopen", { ids: [Number(tile.value)] });
  } else {
    tile.ariaPressed = String(tile.ariaPressed !== "true");
    countPicked();
  }
}

async function show(next) {
  view = view === next ? "one" : next;
  if (view !== "one") await loadGrid();
  draw();
}

function zoom() {
  if (shown && $("photo").classList.toggle("zoomed")) $("photo").src = `photo/whole/${shown.id}`;
}

const skip = () => view === "one" && shown && act("skip", { ids: [shown.id] });
const undo = () => act("undo");
const KEYS = {
  enter: accept,
  backspace: undo,
  arrowright: skip,
  escape: () => show("one"),
  z: zoom,
  v: () => show("guessed"),
  b: () => show("labelled"),
};

document.addEventListener("keydown", (event) => {
  // By its place, a digit's key works on a French keyboard too.
  const key = /^(Digit|Numpad)\d$/.test(event.code) ? event.code.at(-1) : event.key.toLowerCase();
  if (event.target === $("new-name")) {
    if (key === "escape") event.target.blur();
    return;
  }
  const ours = key in KEYS || key === "n" || (key.length === 1 && (CLASS_KEYS + GRADE_KEYS).includes(key));
  const byTab = key === "enter" && event.target.matches("button:focus-visible");
  if (!ours || byTab || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  if (event.repeat) return; // A key that is held down would accept guesses unseen.
  if (key === "n") $("new-name").focus();
  else if (key in KEYS) inTurn(KEYS[key]);
  else if (view !== "one") return;
  else if (CLASS_KEYS.includes(key)) inTurn(() => pickClass(state.classes[CLASS_KEYS.indexOf(key)]));
  else inTurn(() => pickGrade(state.grades[GRADE_KEYS.indexOf(key)]));
});
// A clicked button keeps no focus, or Enter would press it again.
document.addEventListener("click", (event) => event.detail && event.target.closest("button")?.blur());

for (const [id, work] of Object.entries({ accept, "accept-all": accept, undo, skip, zoom, photo: zoom })) {
  $(id).onclick = () => inTurn(work);
}
for (const name of ["one", "guessed", "labelled"]) $(`show-${name}`).onclick = () => inTurn(() => show(name));
$("choice").onchange = ({ target }) => {
  const label = target.value;
  target.blur();
  inTurn(() => loadGrid(label));
};
$("stage").onpointermove = (event) => {
  const { left, top } = $("stage").getBoundingClientRect();
  $("photo").style.transformOrigin = `${event.clientX - left}px ${event.clientY - top}px`;
};
$("photo").onerror = () => complain("This photo can't be shown; skip it.");
$("new").onsubmit = (event) => {
  event.preventDefault();
  const name = $("new-name").value.trim();
  $("new-name").value = "";
  $("new-name").blur();
  if (!name) return;
  inTurn(async () => {
    const known = state.classes.length;
    await act("class", { name });
    await pickClass(state.classes[known] ?? state.classes.find((one) => one.toLowerCase() === name.toLowerCase()));
  });
};

async function refresh() {
  state = await ask("state");
  if (state.failure) complain(state.failure);
  if (shown) drawHeader();
  else draw();
}

inTurn(refresh);
setInterval(() => state?.thinking && inTurn(refresh), 400);
