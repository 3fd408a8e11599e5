// Writes to <output> what the reports in this page's frames look like, once they are laid out.

function overlap(a, b) {
  return a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom;
}

function flawsOf(page) {
  const flaws = [];
  const box = (element) => element.getBoundingClientRect();
  if (page.documentElement.scrollWidth > page.documentElement.clientWidth) flaws.push("it scrolls sideways");
  for (const card of page.querySelectorAll(".card")) {
    for (const inner of card.querySelectorAll("text, p, dd, .bar, .above, .below, .matrix, .scrolls, pre")) {
      if (box(inner).left < box(card).left || box(inner).right > box(card).right) {
        flaws.push(`"${inner.textContent}" leaves its card`);
      }
    }
    const labels = [...card.querySelectorAll("text")].filter((label) => label.textContent);
    labels.forEach((label, i) => {
      for (const other of labels.slice(i + 1)) {
        if (overlap(box(label), box(other))) flaws.push(`"${label.textContent}" overlaps "${other.textContent}"`);
      }
    });
  }
  for (const path of page.querySelectorAll("path")) {
    if (!/^([MLh]\d+( \d+)?)*$/.test(path.getAttribute("d"))) flaws.push("a mark has no place");
  }
  return flaws;
}

function measure(frame) {
  const page = frame.contentDocument;
  const all = [...page.querySelectorAll("*")];
  const cards = [...page.querySelectorAll(".card")].map((card) => [
    card.querySelector("h2").textContent,
    { text: card.innerText, plots: card.querySelectorAll("figure").length },
  ]);
  return {
    file: frame.getAttribute("src"),
    width: Number(frame.width),
    text: page.body.innerText,
    cards: Object.fromEntries(cards),
    tags: [...new Set(all.map((element) => element.localName))],
    attributes: [...new Set(all.flatMap((element) => element.getAttributeNames()))],
    background: getComputedStyle(page.body).backgroundColor,
    flaws: flawsOf(page),
  };
}

onload = () => {
  document.querySelector("output").textContent = JSON.stringify([...document.querySelectorAll("iframe")].map(measure));
};
