"""How much of an edge's label is covered when the page opens a subgraph, measured in Chromium.

    python -m benchmarks.medqa.ask_labels RUN

Every option of every dev question is opened on a laptop's screen and on a phone's.
"""

import shutil
from collections import Counter
from pathlib import Path

import typer
from playwright.sync_api import sync_playwright

from egat_medqa.ask import Answerer

from .ask_latency import serve

SCREENS = {"laptop": {"width": 1360, "height": 860}, "phone": {"width": 375, "height": 740}}

COVERED_SHARES = """() => {
  const boxOf = (element) => element.getBoundingClientRect();
  const area = (box) => box.width * box.height;
  const shared = (a, b) =>
    Math.max(0, Math.min(a.right, b.right) - Math.max(a.left, b.left)) *
    Math.max(0, Math.min(a.bottom, b.bottom) - Math.max(a.top, b.top));
  const graph = document.querySelector("#graph");
  const solid = [...graph.querySelectorAll(".node, .label")];
  return [...graph.querySelectorAll(".edge")].map((edge) => {
    const label = graph.querySelector(`.label[data-id="${edge.dataset.id}"]`);
    const isUnder = (other) => label.compareDocumentPosition(other) & Node.DOCUMENT_POSITION_FOLLOWING;
    if (!label || [...graph.querySelectorAll(".edge")].some(isUnder)) return 1;
    const box = boxOf(label);
    const overlaps = solid.filter((other) => other !== label).map((other) => shared(box, boxOf(other)));
    return overlaps.reduce((sum, part) => sum + part, area(box) - shared(box, boxOf(graph))) / area(box);
  });
}"""
"""Per drawn edge, the share of its label that overlaps a node or a label, or is out of view.

A label counts as wholly covered if it is missing, or if any edge is painted after it.
"""

_OPEN_EVERY_OPTION = f"""async (number) => {{
  location.hash = `dev=${{number}}`;
  const isOpen = () =>
    document.querySelector("#asked-title").textContent === `Dev question ${{number}}` &&
    !document.querySelector("#answer").hidden;
  while (!isOpen()) {{
    if (!document.querySelector("#error").hidden) throw new Error(document.querySelector("#error").textContent);
    await new Promise((resolve) => setTimeout(resolve, 5));
  }}
  return [...document.querySelectorAll("#options button").keys()].map((i) => {{
    document.querySelectorAll("#options button")[i].click();
    return {{ shares: ({COVERED_SHARES})(), beside: document.querySelectorAll("#graph .leader").length }};
  }});
}}"""


def main(folder: Path, every: int = 1) -> None:
    answerer = Answerer(folder)
    address = serve(answerer)
    counts = {name: Counter[str]() for name in SCREENS}
    worst = dict.fromkeys(SCREENS, 0.0)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=["--disable-gpu"])
        pages = {name: browser.new_page(viewport=size) for name, size in SCREENS.items()}  # type: ignore[arg-type]
        for page in pages.values():
            page.goto(address)
            page.wait_for_selector("main:not([inert])")
        for number in range(1, len(answerer.run.questions("dev")) + 1, every):
            for name, page in pages.items():
                # Chromium ignores a page that changes its address more than 200 times in 10 seconds.
                page.wait_for_timeout(20)
                for view in page.evaluate(_OPEN_EVERY_OPTION, number):
                    covered = max(view["shares"], default=0)
                    worst[name] = max(worst[name], covered)
                    counts[name].update(views=1, labels=len(view["shares"]), beside=view["beside"], bad=covered > 0.1)
                    if covered > 0.1:
                        print(f"Dev question {number}, {name}: a label is {covered:.0%} covered")
    print("| Screen | Views | Labels | Beside their line | Views with a label over a tenth covered | Most covered |")
    print("|---|--:|--:|--:|--:|--:|")
    for name, count in counts.items():
        figures = " | ".join(f"{count[key]:,}" for key in ("views", "labels", "beside", "bad"))
        print(f"| {name} | {figures} | {worst[name]:.0%} |")


if __name__ == "__main__":
    typer.run(main)
