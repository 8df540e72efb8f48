"""What the linker knows about English and medical spelling: which words count as one."""

import re
import unicodedata
from functools import lru_cache

FUNCTION_WORDS = frozenset({"of", "the", "in", "type"})
"""Ignored inside a name, so that "cancer of the lung" is "lung cancer"."""

EVERYDAY_WORDS = frozenset(
    "show shows lead leads fit fits fall falls spot spots cold colds sign signs can will may all".split()  # noqa: SIM905
)
"""Far more often a verb or a figure of speech than an entity. Each links only as a whole option."""

COMMON_WORDS = frozenset(
    "a an the and or but not no nor if as at by for from in into of off on out to up with per via he she it we you "  # noqa: SIM905
    "they her his its our this that who was were is are am be has had have do did does so than then now how why "
    "one two six ten old new big bad man men boy son met set see get got put ran rest cast mice large max min".split()
)
"""Ordinary words that genes and other symbols share. In a sentence, only the symbol in capitals links: WAS, SHE."""

DEFAULT_QUALIFIERS = frozenset({"systemic", "generic", "human"})
"""A name that ends with a comma and one of these is also what people mean without it."""

MEASURE_WORDS = frozenset({"level", "concentration", "count", "serum", "plasma", "blood"})
"""Optional next to "high" or "low": "low potassium" is "potassium levels low (plasma or serum)"."""

EMPTY_ENDINGS = frozenset({"agent", "drug", "inheritance", "therapy", "antigen"})
"""Optional at the end of a name, where the rest is unmistakable: "autosomal recessive" is that inheritance."""

CONDITION = re.compile(
    r"\w{3,}(itis|osis|oma|pathy|emia|uria|ectomy|scopy|therapy|plasia|lysis|iation|ubation|ysema|rrhea)"
)
"""A word that names a condition or procedure even without the adjective before it."""

SEPARATORS = frozenset("and or with without but not no to for from by on at is are was due than a an her".split())  # noqa: SIM905
"""Words that never stand inside a mention unless the name has them too."""

CLASS_ENDINGS = {
    "inflammation": re.compile(r"\w{3,}itis|granuloma"),
    "neoplasm": re.compile(r"\w{4,}(?<!hemat)(?<!glauc)(?<!xanth)(?<!ather)(?<!psamm)(?<!condyl)(?<!s)oma"),
    "enzyme": re.compile(r"\w{2,}(?<!dise)(?<!cre)(?<!rele)(?<!ph)(?<!ch)(?<!b)(?<!c)(?<!phr)ase|helicase"),
    "heart murmur": re.compile("murmur"),
    "bone fracture": re.compile("fracture"),
    "pathologic calcification": re.compile("calcification"),
}
"""The class that a word's ending puts it in. The last resort, for a text that links to nothing else."""

_SAME = {
    "high": "raised increased increase increasing elevated elevation",
    "low": "decreased decrease decreasing reduced diminished",
    "kidney": "renal",
    "liver": "hepatic",
    "lung": "pulmonary",
    "heart": "cardiac",
    "stomach": "gastric",
    "skin": "cutaneous",
    "brain": "cerebral",
    "muscle": "muscular",
    "breast": "mammary",
    "colon": "colonic",
    "pancreas": "pancreatic",
    "esophagus": "esophageal",
    "ovary": "ovarian",
    "uterus": "uterine",
    "testis": "testicular testicle",
    "prostate": "prostatic",
    "spleen": "splenic",
    "aorta": "aortic",
    "artery": "arterial",
    "vein": "venous",
    "urine": "urinary",
    "ureter": "ureteral ureteric",
    "cancer": "carcinoma malignancy",
    "tumor": "neoplasm neoplastic",
    "infarct": "infarction",
    "embolism": "embolus emboli thromboembolism",
    "bleeding": "hemorrhage hemorrhagic bleed",
    "inhibitor": "inhibition inhibit inhibiting",
    "antagonist": "blocker antagonism blockade",
    "agonist": "agonism",
    "poisoning": "toxicity overdose intoxication",
    "vaccine": "vaccination immunization",
    "enlarged": "enlargement",
    "rupture": "ruptured",
    "perforation": "perforated",
    "deficiency": "deficient",
    "bacterium": "bacteria bacterial",
    "virus": "viral",
    "fungus": "fungi fungal",
    "infection": "infected infectious",
    "inflammation": "inflammatory inflamed",
    "autoimmunity": "autoimmune",
    "allergy": "allergic",
    "disease": "disorder syndrome condition",
    "abnormal": "abnormality",
    "obstruction": "occlusion obstructed occluded",
    "dissection": "dissecting",
    "dilation": "dilatation dilated",
    "injury": "damage trauma",
    "failure": "insufficiency",
    "therapy": "treatment",
    "surgery": "surgical",
    "transplant": "transplantation",
    "catheter": "catheterization",
    "cesarean": "caesarian",
    "ecg": "ekg electrocardiogram electrocardiography",
    "radiograph": "x-ray radiography",
    "cervix": "cervical",
    "abdomen": "abdominal",
    "intestine": "intestinal bowel",
    "chromosome": "chromosomal",
    "pregnancy": "pregnant",
    "smoking": "smoke smoker",
    "obesity": "obese",
    "jaundice": "jaundiced icteric",
    "swelling": "swollen",
    "edema": "edematous",
    "pain": "painful",
    "tenderness": "tender",
    "1": "i",
    "2": "ii",
    "3": "iii",
    "4": "iv intravenous",  # IV is both
    "6": "vi",
    "7": "vii",
    "8": "viii",
    "9": "ix",
    "11": "xi",
    "12": "xii",
    "13": "xiii",
}
_GREEK = str.maketrans({"α": "alpha", "β": "beta", "γ": "gamma", "δ": "delta", "κ": "kappa"})
_SPELLINGS = [
    (re.compile(pattern), replacement)
    for pattern, replacement in [
        (r"(?<=\w{3})ies$", "y"),
        (r"(?:(?<=ss)|(?<=sh)|(?<=x)|(?<=rus))es$", ""),
        (r"(?<=\w{2}[^\Wsui])s$", ""),
        (r"[ao]e(?=\w{2})", "e"),
        (r"(?<=\w{3})our$", "or"),
        (r"sulph", "sulf"),
        (r"leuc(?=o)", "leuk"),
        (r"isation$", "ization"),
        # From the adjective to the condition: ischemic, necrotic, hemolytic, hypertensive, atrophic, granulomatous.
        (r"(?<=\w{2})(em|ur|pen|ox|erm)ic$", r"\1ia"),
        (r"(?<=\w{3})(o|ly|sta)tic$", r"\1sis"),
        (r"(?<=\w{3})plastic$", "plasia"),
        (r"tensive$", "tension"),
        (r"(troph|path|scop|graph)ic$", r"\1y"),
        (r"(?<=\w{3})omatous$", "oma"),
        (r"(?<=\w{3})ogram$", "ography"),
    ]
]


@lru_cache(maxsize=1 << 18)
def _respell(word: str) -> str:
    for pattern, replacement in _SPELLINGS:
        if pattern.search(word):  # Most words match no rule, and a search costs less than a substitution.
            word = pattern.sub(replacement, word)
    return word


_CANONICAL = {_respell(word): _respell(first) for first, others in _SAME.items() for word in others.split()}


@lru_cache(maxsize=1 << 18)
def term(word: str) -> str:
    """A word without its case, accents, plural or British spelling. Never a nearest spelling: creatinine stays so."""
    word = word.casefold()
    if not word.isascii():
        word = "".join(c for c in unicodedata.normalize("NFKD", word.translate(_GREEK)) if not unicodedata.combining(c))
    word = _respell(word)
    return _CANONICAL.get(word, word)
