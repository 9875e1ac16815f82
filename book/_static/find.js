// The search page. MiniSearch 7.2.0 ranks the passages that book/_passages.py lists, and Sphinx lends its stemmer.
document.addEventListener("DOMContentLoaded", () => {
  const query = new URLSearchParams(location.search).get("q")?.trim() ?? "";
  const stemmer = new Stemmer();
  const stem = (word) => stemmer.stemWord(word.toLowerCase());
  const words = (text) => text.match(/[\p{Letter}\p{Number}]+/gu) ?? [];
  // The flag --alpha-contrast and the setting alpha_contrast are one name.
  const names = (text) => text.toLowerCase().replaceAll("-", "_").split(/\s+/).map((name) => name.replace(/^_+/, ""));

  const index = new MiniSearch({
    fields: ["heading", "page", "text", "defines", "flags"],
    tokenize: (text, field) => (["defines", "flags"].includes(field) ? names(text) : words(text)),
    processTerm: (term, field) => (["defines", "flags"].includes(field) ? term : stem(term)),
  });
  index.addAll(PASSAGES.map((passage, id) => ({ ...passage, id })));

  function ranked(combineWith) {
    const asName = { queries: [query], fields: ["defines", "flags"], tokenize: names, processTerm: (name) => name };
    const asWords = { queries: [query], fields: ["heading", "page", "text"], combineWith };
    const isName = /^-|_/.test(query);
    const boost = { heading: 3, page: 1.5, defines: isName ? 50 : 2, flags: isName ? 20 : 0.2 };
    return index.search({ queries: [{ ...asName, combineWith }, asWords] }, { boost, boostDocument: (id) => PASSAGES[id].weight });
  }

  function snippet(text) {
    const wanted = new Set(words(query).map(stem));
    const parts = text.split(/([\p{Letter}\p{Number}]+)/u);
    const isWanted = (part) => wanted.has(stem(part));
    const from = Math.max(0, parts.findIndex(isWanted) - 16);
    const shown = parts.slice(from, from + 70).map((part) => (isWanted(part) ? element("mark", { textContent: part }) : part));
    return [from ? "… " : "", ...shown, from + 70 < parts.length ? " …" : ""];
  }

  const found = [ranked("AND"), ranked("OR")].find((results) => results.length) ?? [];
  const list = element("ul", { className: "search" });
  for (const { url, title, text } of found.slice(0, 30).map(({ id }) => PASSAGES[id])) {
    const context = element("p", { className: "context" });
    context.append(...snippet(text));
    list.appendChild(element("li")).append(element("a", { href: url, textContent: title }), context);
  }
  const said = !query ? "" : found.length ? "The best matches come first." : "Nothing was found.";
  document.getElementById("search-results").append(element("p", { textContent: said }), list);
  for (const field of all("form.bd-search input")) field.value = query;
  document.querySelector(".bd-search-container input").focus();
});
