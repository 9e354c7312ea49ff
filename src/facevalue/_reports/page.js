"use strict";
// The page is complete without this script, which adds search, keys and answering.
// It only moves and reads what is on the page, and never makes markup from a string.
const one = (selector, root = document) => root.querySelector(selector);
const all = (selector, root = document) => [...root.querySelectorAll(selector)];
const counted = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;

const articles = all("article");
const sources = all("section.source");
const folds = all("main details");
const links = new Map(all("nav .items a").map((link) => [link.hash.slice(1), link]));
const search = one("#search");
const actions = one("#actions");
const entryOf = (source) => one(`#${source.id.replace("source", "entry")}`);

function isOnScreen(element) {
  const { x, y, width, height } = element.getBoundingClientRect();
  return element.contains(document.elementFromPoint(x + width / 2, y + height / 2));
}

function unfoldAround(element) {
  let fold = element.closest("details");
  while (fold) {
    fold.open = true;
    fold = fold.parentElement.closest("details");
  }
}

// Searching

const MOST_HIGHLIGHTS = 200;
// Where an item's own words are, and what we put among them. Our labels are never a match.
const THEIR_WORDS = ".text, .lead, h3 bdi, h4.file";
const OUR_WORDS = ".ours, .direction, .badge, .is-added, .is-removed, .is-changed";
// People type a word with or without its joiners.
const searchable = (text) => text.toLowerCase().replace(/\p{Default_Ignorable_Code_Point}/gu, "");
const searchedTexts = new Map();
let openBeforeSearch = null;

function theirTextNodes(part) {
  const nodes = [];
  const walker = document.createTreeWalker(part, NodeFilter.SHOW_TEXT);
  while (walker.nextNode()) {
    if (!walker.currentNode.parentElement.closest(OUR_WORDS)) nodes.push(walker.currentNode);
  }
  return nodes;
}

// Each part of an item that has its own words, with those words as they are searched.
function partsOf(article) {
  if (!searchedTexts.has(article)) {
    const textOf = (part) => searchable(theirTextNodes(part).map((node) => node.data).join(""));
    searchedTexts.set(article, all(THEIR_WORDS, article).map((part) => ({ part, text: textOf(part) })));
  }
  return searchedTexts.get(article);
}

function rangesIn(part, query) {
  const ranges = [];
  for (const node of theirTextNodes(part)) {
    const start = node.data.toLowerCase().indexOf(query);
    const end = start + query.length;
    if (start < 0 || end > node.length) continue;
    ranges.push(new StaticRange({ startContainer: node, startOffset: start, endContainer: node, endOffset: end }));
  }
  return ranges;
}

function filter() {
  const query = search.value.trim().toLowerCase();
  const wanted = searchable(query);
  // A search opens the folds around what it finds. Afterwards they are as the reader had them.
  openBeforeSearch ??= new Set(folds.filter((fold) => fold.open));
  for (const fold of folds) fold.open = !query && openBeforeSearch.has(fold);
  if (!query) openBeforeSearch = null;

  const ranges = [];
  for (const article of articles) {
    const isNamed = searchable(article.dataset.name).includes(wanted);
    const found = query ? partsOf(article).filter(({ text }) => text.includes(wanted)) : [];
    article.hidden = !isNamed && found.length === 0;
    article.classList.toggle("mentions", !isNamed);
    links.get(article.id).hidden = article.hidden;
    if (query && !article.hidden) unfoldAround(article);
    for (const { part } of found) {
      if (ranges.length >= MOST_HIGHLIGHTS) break;
      unfoldAround(part);
      ranges.push(...rangesIn(part, query));
    }
  }
  for (const source of sources) {
    source.hidden = query !== "" && !one("article:not([hidden])", source);
    entryOf(source).hidden = source.hidden;
  }
  CSS.highlights?.set("match", new Highlight(...ranges));
  document.body.classList.toggle("searching", query !== "");
  describeMatches(query);
}

function describeMatches(query) {
  const found = articles.filter((article) => !article.hidden);
  const named = found.filter((article) => !article.matches(".mentions")).length;
  const isMixed = named > 0 && named < found.length;
  let words = query ? `${counted(found.length, "item")} found` : "";
  if (isMixed) words += `: ${named} by name, ${found.length - named} only in their text`;
  one("#matches").textContent = words;

  for (const button of all("[data-tick=all]")) {
    const number = all("article:not([hidden])", button.closest("section") ?? document).length;
    button.textContent = query ? `Tick the ${number.toLocaleString("en")} found` : "Tick all";
  }
  for (const button of all("[data-tick=none]")) button.textContent = query ? "Clear those found" : "Clear";
  for (const button of all("[data-tick=named]")) {
    button.hidden = !isMixed;
    button.textContent = `Tick only the ${named.toLocaleString("en")} found by name`;
  }
}

// Moving about

function step(by) {
  const shown = articles.filter((article) => !article.hidden);
  const here = shown.indexOf(document.activeElement.closest("article"));
  const next = here < 0 ? shown.find(isAtOrBelowTheTop) : shown[here + by];
  if (!next) return;
  unfoldAround(next);
  (one("input", next) ?? next).focus({ preventScroll: true });
  next.scrollIntoView();
}

function isAtOrBelowTheTop(element) {
  const drawn = element.closest("details:not([open])") ?? element;
  return drawn.getBoundingClientRect().bottom > 0;
}

one("search").hidden = false;
search.addEventListener("input", () => {
  filter();
  scrollTo(0, 0);
});
document.addEventListener("keydown", (event) => {
  if (event.target === search) {
    if (event.key === "Enter") step(1);
    return;
  }
  if (event.ctrlKey || event.metaKey || event.altKey || one("dialog[open]")) return;
  const act = { "/": () => search.focus(), j: () => step(1), k: () => step(-1) }[event.key];
  if (!act) return;
  event.preventDefault();
  act();
});
document.addEventListener("click", (event) => {
  const link = event.target.closest("a[href^='#item']");
  if (link) unfoldAround(one(link.hash));
});
addEventListener("beforeprint", () => {
  for (const fold of all("details.rest")) fold.open = true;
});

// The side lists the items of the source that is being read.
const reading = new IntersectionObserver(
  (changes) => {
    for (const { target, isIntersecting } of changes) entryOf(target).classList.toggle("current", isIntersecting);
  },
  // A source is being read if it crosses a thin line, a quarter of the way down the window.
  { rootMargin: "-25% 0px -74% 0px" },
);
for (const source of sources) reading.observe(source);

// Items out of view are not laid out, so after a reload the same number of pixels down is another place.
// The place is therefore kept as an element, and how far that was scrolled past.
const PLACE = `place ${location.pathname}`;
const NEIGHBOURS = 40;

function rememberPlace() {
  const drawn = all("section, article").filter((element) => element.checkVisibility());
  const anchor = drawn.findLast((element) => element.getBoundingClientRect().top <= 0);
  const open = folds.flatMap((fold, index) => (fold.open ? [index] : []));
  const place = { open, id: anchor?.id, past: anchor ? -anchor.getBoundingClientRect().top : scrollY };
  sessionStorage.setItem(PLACE, JSON.stringify(place));
}

function returnToPlace() {
  const place = JSON.parse(sessionStorage.getItem(PLACE));
  if (!place) return;
  for (const index of place.open) folds[index]?.setAttribute("open", "");
  const anchor = document.getElementById(place.id);
  if (!anchor) {
    scrollTo(0, place.past);
    return;
  }
  // The items just above are laid out now. If that came later, their true heights would move the anchor.
  const above = articles.filter((article) => article.compareDocumentPosition(anchor) & Node.DOCUMENT_POSITION_FOLLOWING);
  for (const element of [...above.slice(-NEIGHBOURS), anchor]) element.style.contentVisibility = "visible";
  scrollBy(0, anchor.getBoundingClientRect().top + place.past);
}

history.scrollRestoration = "manual";
addEventListener("pagehide", rememberPlace);
returnToPlace();

// Answering. The page's server keeps the answers: `saved` is its last word, and `unsaved` what it has yet to hear.

// While a person reads, the server hears from the page about this often.
const HEARTBEAT_MILLISECONDS = 30000;

function takeAnswers() {
  const boxes = all(".answers input");
  const trouble = one("#trouble");
  // Both map a box's name to its answer. In `unsaved`, null takes an answer back.
  const unsaved = {};
  let saved = {};
  // Each save waits for the one before it, so that the server hears the answers in order.
  let saving = Promise.resolve();
  let lastPosted = 0;
  let isOver = false;

  function answers() {
    return Object.fromEntries(Object.entries({ ...saved, ...unsaved }).filter(([, answer]) => answer));
  }

  // The boxes that mean nothing once this box has rejected a whole server.
  function overruledBy(rejection) {
    const source = rejection.closest("section");
    const part = rejection.closest(".part").dataset.part;
    const isWholeSource = all("article", source).every((article) => article.dataset.part === part);
    const others = all(isWholeSource ? "input" : `[data-part="${part}"] input`, source);
    return others.filter((box) => box !== rejection);
  }

  function draw() {
    const now = answers();
    for (const box of boxes) box.checked = now[box.name] === box.value;
    const overruled = new Set(all(".part [value=reject]:checked").flatMap(overruledBy));
    for (const box of boxes) box.disabled = overruled.has(box);
    for (const article of articles) {
      article.dataset.answer = one("input:checked", article)?.value ?? "";
      links.get(article.id).dataset.answer = article.dataset.answer;
    }
    for (const count of all(".count")) drawCount(count);
    drawApproveButton(now);
  }

  function drawApproveButton(now) {
    // "Keep both" only changes what the other answers do.
    const given = Object.values(now).filter((answer) => answer !== "keep");
    const areAllApprovals = given.every((answer) => answer === "approve" || answer === "accept");
    const button = one("#approve");
    button.disabled = given.length === 0;
    if (given.length === 0) button.textContent = "Approve";
    else if (areAllApprovals) button.textContent = `Approve ${counted(given.length, "item")}`;
    else button.textContent = `Record ${counted(given.length, "answer")}`;
  }

  function drawCount(count) {
    const scope = count.closest("section") ?? document;
    const offered = all("article:has(input:enabled)", scope);
    const open = offered.filter((article) => !article.dataset.answer);
    const errors = open.filter((article) => article.matches(".conceals")).length;
    const trusted = all("[value=trust]:checked", scope).length;
    const rejected = all(".part [value=reject]:checked", scope).length;
    const parts = [];
    if (offered.length) {
      const ticked = offered.length - open.length;
      parts.push(`${ticked.toLocaleString("en")} of ${offered.length.toLocaleString("en")} ticked`);
    }
    if (trusted) parts.push(`${counted(trusted, "source")} trusted`);
    if (rejected) parts.push(`${counted(rejected, "server")} rejected`);
    count.textContent = parts.join(", ");
    if (errors && scope === document) count.textContent += `. "Tick all" leaves out ${counted(errors, "item")} with errors.`;
  }

  // The server's reply. If there is none, the page says so and offers `retry`.
  async function post(action, body, retry) {
    lastPosted = Date.now();
    const response = await fetch(action, { method: "POST", body: JSON.stringify(body) }).catch(() => null);
    const text = await response?.text().catch(() => "");
    const hasSucceeded = Boolean(response?.ok && text);
    trouble.hidden = hasSucceeded;
    if (hasSucceeded) return JSON.parse(text);
    one("span", trouble).textContent = text || "facevalue did not answer. If the command has ended, the terminal says what was recorded. If not, try again.";
    one("button", trouble).onclick = retry;
    return null;
  }

  function save() {
    saving = saving.then(async () => {
      if (isOver) return;
      const sent = { ...unsaved };
      const reply = await post("answers", sent, save);
      if (!reply) return;
      saved = reply;
      // An answer that changed while the request was under way is still unsaved.
      for (const name in sent) {
        if (unsaved[name] === sent[name]) delete unsaved[name];
      }
      draw();
    });
  }

  function answer(chosen, isTicked) {
    for (const box of chosen) {
      unsaved[box.name] = isTicked ? box.value : null;
      if (isTicked && box.matches(".part [value=reject]")) {
        for (const other of overruledBy(box)) unsaved[other.name] = null;
      }
    }
    draw();
    save();
  }

  async function finish(given) {
    one("#review").inert = true;
    await saving;
    // A retry takes the boxes as they are by then, unless the person chose to approve nothing.
    const approvesNothing = Object.keys(given).length === 0;
    const retry = () => finish(approvesNothing ? {} : answers());
    const recorded = await post("finish", given, retry);
    one("#review").inert = false;
    if (!recorded) return;
    isOver = true;
    const done = one("#done");
    const element = (tag, textContent) => Object.assign(document.createElement(tag), { textContent });
    one("#review").hidden = true;
    done.hidden = false;
    done.className = recorded.look;
    one("h1", done).textContent = recorded.title;
    one("dl", done).replaceChildren(...recorded.lines.flatMap(([name, words]) => [element("dt", name), element("dd", words)]));
    one(".next", done).textContent = recorded.next;
    one("h1", done).focus();
  }

  function ask(dialog, details, act) {
    one(".details", dialog).replaceChildren(...details);
    dialog.returnValue = "";
    dialog.onclose = () => {
      // Only the button that agrees has a value.
      if (dialog.returnValue) act();
    };
    dialog.showModal();
  }

  function askToDiscard(number, act) {
    ask(one("#discard"), [`You have ticked ${counted(number, "answer")}.`], act);
  }

  document.addEventListener("change", ({ target: box }) => {
    if (!box.matches(".answers input")) return;
    if (box.checked && box.value === "accept") {
      box.checked = false;
      const details = all("h3, .notice, .findings", box.closest("article")).map((part) => part.cloneNode(true));
      details[0].removeAttribute("id");
      ask(one("#accept"), details, () => answer([box], true));
    } else if (box.checked && box.dataset.warning) {
      box.checked = false;
      ask(one("#lose"), [box.dataset.warning], () => answer([box], true));
    } else {
      answer([box], box.checked);
    }
  });

  // During a search, these act only on the items that were found.
  function tickAll(scope, selector) {
    const open = all(selector, scope).filter((article) => !article.dataset.answer);
    answer(open.flatMap((article) => all(":is([value=approve], [value=drop]):enabled", article)), true);
  }

  function clear(scope) {
    const ticked = all(search.value.trim() ? "article:not([hidden]) input:checked" : "input:checked", scope);
    // Ask first if the person cannot see all that would be cleared.
    if (ticked.every(isOnScreen)) answer(ticked, false);
    else askToDiscard(ticked.length, () => answer(ticked, false));
  }

  for (const button of all("[data-tick]")) {
    const scope = button.closest("section") ?? document;
    const act = {
      all: () => tickAll(scope, "article:not([hidden])"),
      named: () => tickAll(scope, "article:not([hidden], .mentions)"),
      none: () => clear(scope),
    }[button.dataset.tick];
    button.addEventListener("click", act);
  }
  one("#approve").addEventListener("click", () => finish(answers()));
  one("#leave").addEventListener("click", () => {
    const number = Object.keys(answers()).length;
    if (number) askToDiscard(number, () => finish({}));
    else finish({});
  });

  // Space must not change a box that has been scrolled out of sight. It scrolls on instead.
  document.addEventListener("keydown", (event) => {
    if (event.key !== " " || !event.target.matches("main input, main button") || isOnScreen(event.target)) return;
    event.preventDefault();
    event.target.blur();
    scrollBy(0, (event.shiftKey ? -0.8 : 0.8) * innerHeight);
  });
  // Saving also brings in what another tab has ticked, and tells the server that someone is reading.
  for (const sign of ["pageshow", "focus"]) addEventListener(sign, save);
  for (const sign of ["scroll", "keydown", "pointerdown"]) {
    addEventListener(sign, () => {
      if (Date.now() - lastPosted > HEARTBEAT_MILLISECONDS) save();
    });
  }
  addEventListener("beforeunload", (event) => {
    if (!trouble.hidden && !isOver && Object.keys(unsaved).length) event.preventDefault();
  });
  draw();
  // Only this origin can read it, which is how the printed address finds the page again.
  localStorage.setItem("review", location.pathname);
}

if (actions) takeAnswers();
