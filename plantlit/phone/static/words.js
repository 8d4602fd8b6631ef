// The app's words and the owner's. They reach the page only as text.

export const $ = (id) => document.getElementById(id);
export const percent = (share) => `${Math.floor(100 * share + 1e-6)}%`;

export function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.filter(Boolean));
  return made;
}

export class Words {
  #facts;
  #own;

  static async of(facts, wanted) {
    const self = new Words();
    const known = (code) => Object.hasOwn(facts.languages, code);
    self.language = [wanted, ...navigator.languages.map((code) => code.split("-")[0])].find(known) ?? "en";
    self.#facts = facts;
    self.#own = await (await fetch(`words/${self.language}.json`)).json();
    return self;
  }

  say(key, values) {
    return this.#own[key].replace(/{(\w+)}/g, (_, name) => values[name]);
  }

  name(label) {
    return this.#owners(label, "name") ?? label;
  }

  grade(grade) {
    return this.#owners(`grade ${grade}`, "name") ?? this.say("grade", { grade });
  }

  /** A grade that is the label has no word of its own to say what it is. */
  label(label) {
    return this.#facts.task === "ordinal" ? (this.#owners(label, "name") ?? this.grade(label)) : this.name(label);
  }

  answer({ labels, grade }) {
    const names = labels.length ? labels.map((label) => this.label(label)) : [this.say("nothing")];
    return [...names, ...(grade ? [this.grade(grade)] : [])].join(this.say("and"));
  }

  advice({ labels, grade }) {
    return [...labels, `grade ${grade}`].map((label) => this.#owners(label, "advice")).filter(Boolean);
  }

  #owners(label, column) {
    const rows = this.#facts.words.filter((row) => row.class === label && row[column]);
    return [this.language, ""].map((code) => rows.find((row) => row.language === code)).find(Boolean)?.[column];
  }
}
