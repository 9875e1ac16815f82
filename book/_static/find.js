// Three corrections to Sphinx's search, whose script comes after this one. It starts once the page is loaded.
document.addEventListener("DOMContentLoaded", () => {
  if (typeof Search === "undefined") return;
  const { _parseQuery, _performSearch, htmlToText } = Search;
  const words = (text) => text.toLowerCase().split(/[^\p{Letter}\p{Number}]+/u).filter(Boolean);

  // The manual lists the flag --alpha-contrast as the setting alpha_contrast.
  Search._parseQuery = (query) => {
    const asSetting = query.replace(/(?<!\S)--([\w-]+)/g, (_, flag) => flag.replaceAll("-", "_"));
    const known = [..._parseQuery(asSetting)[1]].every((term) => Object.hasOwn(Search._index.terms, term));
    return [query, ..._parseQuery(known ? asSetting : query).slice(1)];
  };

  // Sphinx drops numbers, and ranks a heading that holds the whole query below any page that has its words.
  Search._performSearch = (query, ...terms) => {
    const { alltitles, docnames, filenames, titles } = Search._index;
    const headings = Object.entries(alltitles)
      .filter(([heading]) => words(query).length && words(query).every((word) => words(heading).includes(word)))
      .sort(([one], [other]) => other.length - one.length)
      .flatMap(([heading, places]) =>
        places.map(([file, id]) => {
          const title = heading === titles[file] ? heading : `${titles[file]} > ${heading}`;
          return [docnames[file], title, id ? `#${id}` : "", null, Scorer.title, filenames[file]];
        }),
      );
    const isNew = ([page, title]) => !headings.some((heading) => heading[0] === page && heading[1] === title);
    const definesFlag = ([page]) => query.trim().startsWith("--") && page === "book/manual/settings";
    const pages = _performSearch(query, ...terms).filter(isNew).sort((one, other) => definesFlag(one) - definesFlag(other));
    return [...pages, ...headings]; // the last is shown first
  };

  // A snippet comes from the article's prose, and not from the buttons, menus and code cells around it.
  Search.htmlToText = (html, anchor) => {
    const article = new DOMParser().parseFromString(html, "text/html").querySelector(".bd-article");
    for (const part of article.querySelectorAll(".cell_input, .toctree-wrapper, .viewcode-link, h1")) part.remove();
    return htmlToText(`<div role="main">${article.innerHTML}</div>`, anchor).replace(/\s+/g, " ");
  };
});
