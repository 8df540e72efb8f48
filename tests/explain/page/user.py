from playwright.sync_api import expect

from benchmarks.medqa.ask_labels import SCREENS

from ..helpers import OPTIONS, QUESTION, edge_between, option

PATIENCE = 120_000
LAPTOP, PHONE = SCREENS["laptop"], SCREENS["phone"]
HUB = {"question": "What treats sepsis?", "options": ["Penicillin", "Rest"]}
"""Its first option has 200 nodes, and some 400 edges that meet at two of them."""

_PLACES = """elements => Object.fromEntries(elements.map(element => {
  const [box, frame] = [element, element.ownerSVGElement].map(one => one.getBoundingClientRect());
  return [element.dataset.id, [box.x + box.width / 2 - frame.x, box.y + box.height / 2 - frame.y].map(Math.round)];
}))"""


class User:
    """What a person does and sees on the page. `answerer` is the model behind it."""

    def __init__(self, page, answerer, address):
        self.page, self.answerer, self.address = page, answerer, address

    def __call__(self, selector):
        return self.page.locator(selector)

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    def field(self, label):
        return self.page.get_by_label(f"Option {label}", exact=True)

    def type(self, question=QUESTION, options=OPTIONS):
        if not self("#form").is_visible():
            self.button("Type a question").dispatch_event("click")
        self("#question").fill(question)
        for label, text in zip("ABCD", [*options, "", "", "", ""], strict=False):
            self.field(label).fill(text)

    def ask(self, question=QUESTION, options=OPTIONS):
        """Shows option A, and returns the answer that the page should have got."""
        self.type(question, options)
        self.field("A").press("Enter")
        self("#options button:visible:has(b:text-is('A'))").click()
        return self.answerer.ask(question, options, paths=30)

    def ask_about_gout(self):
        """The answer, and the edge from Allopurinol to Gout."""
        answer = self.ask()
        return answer, edge_between(option(answer, "A"), "Allopurinol", "Gout")

    def drawn(self, kind, id_):
        return self(f'#graph .{kind}[data-id="{id_}"]')

    def ids(self, selector):
        return sorted(self(f"#graph {selector}").evaluate_all("all => all.map(one => one.dataset.id)"))

    def places(self, selector=".node"):
        """The centres of drawn things within the drawing, by their ids."""
        return self(f"#graph {selector}").evaluate_all(_PLACES)

    def label(self, id_):
        return " ".join(self.drawn("label", id_).locator("tspan").all_text_contents())

    def select_edge(self, label):
        """Clicks it, and waits for its attention in the line graph."""
        label.click()
        expect(self("#inspector")).to_contain_text("Remove edge")
        expect(self("#inspector")).not_to_contain_text("Reading")

    def remove(self, shape, count=1):
        """Clicks a label or a node and removes it, so that `count` things are removed."""
        shape.click()
        self("#inspector .remove").click()
        expect(self("#removed li")).to_have_count(count)

    def expect_ranking(self, answer):
        ranked = sorted(answer.options, key=lambda option: -option.probability)
        expect(self("#answer")).to_be_visible()
        expect(self("#options button > span:first-of-type")).to_have_text([option.text for option in ranked])
        expect(self("#options b")).to_have_text([option.label for option in ranked])
        expect(self("#options .number")).to_have_text([f"{option.probability:.1%}" for option in ranked])
