"""Every setting of a run, and the presets. The command line's flags are made from these fields."""

from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from .errors import InputError

SAMPLE = "sample"
MEDQA = "medqa"
FACT_QUESTIONS, FACT_QUESTIONS_PER_TRIPLE = 12_000, 10
DEFAULT_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"

Gnn = Literal["egat", "gat", "gatv2", "gcn", "rgcn", "qagnn", "none"]
Fill = Literal["zeros", "mean"]


def _about(text: str, **limits: Any) -> Any:
    return Field(description=text, **limits)


class _Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class DataSettings(_Settings):
    """What decides the prepared data."""

    data: Annotated[
        str | None,
        _about("A folder with train, dev and test; 'medqa' (downloaded); or 'sample'. With --kg alone, there is none."),
    ] = SAMPLE
    answer_base: Annotated[
        int | None, _about("The first option's number, 0 or 1, where a file's answers leave it open.", ge=0, le=1)
    ] = None
    kg: Annotated[
        str | None,
        _about("A table of triples, an OBO or N-Triples file, or a folder. Without it, QA-GNN's graph is downloaded."),
    ] = None
    kg_names: Annotated[str | None, _about("A table of the graph's ids, names and synonyms.")] = None
    kg_columns: Annotated[
        str | None, _about("HEAD,RELATION,TAIL: the graph's columns, by heading or by number from 1.")
    ] = None
    kg_relation: Annotated[
        str | None, _about("The one relation of a table with no column for it; --kg-columns is then HEAD,TAIL.")
    ] = None
    kg_relation_names: Annotated[str | None, _about("A table of the graph's relation codes and their names.")] = None
    encoder: Annotated[
        str | None, _about(f"A Hugging Face model or a folder. Without it, {DEFAULT_ENCODER} or the sample's own.")
    ] = None
    encoder_pooling: Annotated[
        Literal["auto", "mean", "cls", "max", "last"],
        _about("How tokens become a text's vector. 'auto' follows the encoder's own configuration, or takes the mean."),
    ] = "auto"
    max_tokens: Annotated[int, _about("Longer texts lose their beginning.", ge=8)] = 512
    context: Annotated[
        Literal["split", "joint"], _about("Encode the question and each option apart, or as one pair per option.")
    ] = "split"
    fast_embedding: Annotated[
        bool, _about("Embed the training split in bfloat16, on a CPU and with an encoder that suit it.")
    ] = True
    linker_version: Annotated[
        int, _about("The rules that link words to entities. 1 is those of release 0.2.0.", ge=1, le=2)
    ] = 2
    negation: Annotated[bool, _about("Mark the entities that a text denies, as in 'no fever'.")] = True
    fact_questions: Annotated[
        int | None,
        _about(
            f"Train on so many questions made from the graph; 0 for none. Without it, up to {FACT_QUESTIONS:,}.",
            ge=0,
            le=1_000_000,
        ),
    ] = None
    subgraph: Annotated[
        Literal["paths", "common", "hops"],
        _about("Add the neighbours that question and option share, that any two entities share, or all within --hops."),
    ] = "paths"
    hops: Annotated[int, _about("The reach of --subgraph hops.", ge=0, le=10)] = 2
    max_nodes: Annotated[int, _about("Nodes that a subgraph keeps, the most relevant first.", ge=2, le=10_000)] = 200
    relevance: Annotated[
        Literal["cosine", "lm"], _about("Rank entities by cosine to the context, or by a language model (slow).")
    ] = "cosine"
    relevance_model: Annotated[str, _about("The masked language model of --relevance lm.")] = "FacebookAI/roberta-base"
    clean_relations: Annotated[bool, _about("Embed 'may cause' instead of 'may_cause'.")] = True


class ModelSettings(_Settings):
    gnn: Annotated[Gnn, _about("The graph network; 'none' uses the text alone.")] = "egat"
    backend: Annotated[Literal["fused", "cpu", "cuda", "triton", "pyg"], _about("Which kernels run it.")] = "fused"
    freeze_encoder: Annotated[bool, _about("Keep the encoder's weights and embed each text once.")] = True
    lift_edges: Annotated[bool, _about("Add a node for each edge (the thesis's EGATv2).")] = False
    steering: Annotated[bool, _about("EGAT: let the question's wording change the relations' features.")] = True
    width: Annotated[int, _about("Channels of a node or an edge.", ge=1, le=8192)] = 32
    layers: Annotated[int, _about("Graph layers.", ge=1, le=100)] = 2
    heads: Annotated[int, _about("Attention heads; they share the width.", ge=1)] = 4
    dropout: Annotated[float, _about("Feature dropout.", ge=0, lt=1)] = 0.2
    text_dropout: Annotated[float, _about("Dropout on the encoder's vectors.", ge=0, lt=1)] = 0.4
    negative_slope: Annotated[float, _about("Slope of the attention's LeakyReLU.", ge=0, le=1)] = 0.2
    loop_fill: Annotated[Fill, _about("EGAT: the edge feature of an added loop.")] = "mean"
    via_fill: Annotated[Fill, _about("EGAT: the vertex through which an edge attends to itself.")] = "mean"
    merge: Annotated[Literal["mean", "sum", "cat"], _about("How the layers' outputs are combined.")] = "mean"
    pooling: Annotated[
        Literal["attention", "answer"], _about("Read a subgraph by attention over its nodes, or at the answer's.")
    ] = "answer"
    entity_text: Annotated[bool, _about("Give each node its entity's embedding. Off with --kg alone.")] = True
    node_types: Annotated[bool, _about("Tell each node whether it is context, question, answer or other.")] = True
    relevance_features: Annotated[bool, _about("Give each node its relevance scores.")] = True

    @property
    def steers(self) -> bool:
        return self.steering and self.gnn == "egat"


class TrainingSettings(_Settings):
    epochs: Annotated[int, _about("Passes over the training questions.", ge=1)] = 8
    patience: Annotated[int, _about("Stop after so many epochs with no gain on dev; 0 never does.", ge=0)] = 0
    test_every_epoch: Annotated[bool, _about("Log test accuracy after each epoch. Dev still picks the epoch.")] = False
    seed: Annotated[int, _about("Fixes the first weights, the order and the dropout.", ge=0, lt=2**32)] = 0
    batch_size: Annotated[int, _about("Questions per update, over all processes.", ge=1)] = 32
    micro_batch_size: Annotated[int, _about("Questions in memory at once, per process.", ge=1)] = 32
    optimizer: Annotated[Literal["adamw", "radam"], _about("Both with decoupled weight decay.")] = "adamw"
    lr: Annotated[float, _about("Learning rate of everything but the encoder.", gt=0)] = 3e-4
    encoder_lr: Annotated[float, _about("Learning rate of a fine-tuned encoder.", gt=0)] = 5e-5
    warmup_steps: Annotated[int, _about("Updates over which the learning rates rise from zero.", ge=0)] = 0
    lr_decay: Annotated[
        Literal["none", "linear", "cosine"], _about("How the learning rates then fall to zero at the end of --epochs.")
    ] = "none"
    weight_decay: Annotated[float, _about("Weight decay.", ge=0)] = 0.01
    decay_biases: Annotated[bool, _about("Apply weight decay to biases and norms too.")] = False
    max_grad_norm: Annotated[float, _about("Gradients are clipped to this norm.", gt=0)] = 1.0
    orthogonal: Annotated[float, _about("Weight of the penalty on non-orthogonal graph weights.", ge=0)] = 0.0
    mixed_precision: Annotated[
        Literal["no", "bf16", "fp16"] | None, _about("Without it, what Accelerate is configured with.")
    ] = None
    checkpoint_seconds: Annotated[float, _about("Also save within an epoch, this often.", ge=0)] = 300.0


class Config(DataSettings, ModelSettings, TrainingSettings):
    @model_validator(mode="before")
    @classmethod
    def _use_a_graph_alone(cls, settings: dict[str, Any]) -> dict[str, Any]:
        is_alone = settings.get("kg") and settings.get("data") is None
        return {"data": None, "entity_text": False} | settings if is_alone else settings

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        if self.gnn in ("egat", "gat", "gatv2", "qagnn") and self.width % self.heads:
            raise ValueError(f"--heads {self.heads} must divide --width {self.width}")
        if self.lift_edges and self.gnn == "none":
            raise ValueError("--lift-edges needs a graph network, and --gnn is none")
        if self.data == SAMPLE and (self.kg or self.kg_names or self.kg_relation_names):
            raise ValueError("the sample's questions are about its own graph; give --kg alone, or your own --data")
        if not self.kg and (self.kg_columns or self.kg_relation):
            raise ValueError("--kg-columns and --kg-relation need --kg")
        if self.data is None and (not self.kg or self.fact_questions == 0):
            raise ValueError("without --data, a run needs --kg and --fact-questions above 0")
        return self

    @property
    def reads_context(self) -> bool:
        """With a graph alone, a model that is given the texts learns the facts by heart, and never to look them up."""
        return self.data is not None or self.gnn == "none" or not self.freeze_encoder

    def fact_question_count(self, triples: int) -> int:
        """How many questions training makes from a graph with so many triples."""
        if self.fact_questions is not None:
            return self.fact_questions
        if self.data is None:
            return FACT_QUESTIONS
        if self.data == SAMPLE or self.gnn == "none":
            return 0
        return min(FACT_QUESTIONS, FACT_QUESTIONS_PER_TRIPLE * triples)

    @classmethod
    def of(cls, preset: str = "laptop", **settings: Any) -> "Config":
        """A preset with some of its settings replaced."""
        try:
            return cls(**PRESETS[preset] | settings)
        except ValidationError as error:
            first = error.errors()[0]
            where = "".join(f"{flag(str(name))}: " for name in first["loc"][:1])
            raise InputError(where + first["msg"].removeprefix("Value error, ")) from None

    def replace(self, **settings: Any) -> "Config":
        return self.of(**self.model_dump() | settings)


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


_THESIS_BASE: dict[str, Any] = {
    "data": MEDQA,
    "encoder": "microsoft/BiomedNLP-BiomedBERT-base-uncased-abstract",
    "freeze_encoder": False,
    "context": "joint",
    "subgraph": "hops",
    "hops": 2,
    "negation": False,
    "fact_questions": 0,
    "steering": False,
    "max_nodes": 200,
    "clean_relations": False,
    "width": 200,
    "layers": 5,
    "heads": 4,
    "dropout": 0.2,
    "text_dropout": 0.2,
    "negative_slope": 0.02,
    "loop_fill": "zeros",
    "via_fill": "zeros",
    "merge": "mean",
    "pooling": "attention",
    "entity_text": True,
    "node_types": False,
    "relevance_features": False,
    "epochs": 15,
    "batch_size": 128,
    "micro_batch_size": 2,
    "optimizer": "radam",
    "lr": 1e-3,
    "encoder_lr": 5e-5,
    "weight_decay": 0.01,
}
PRESETS: dict[str, dict[str, Any]] = {
    "laptop": {},
    "thesis-base": _THESIS_BASE,
    "thesis-egat": _THESIS_BASE | {"loop_fill": "mean", "via_fill": "mean"},
    "thesis-egatv2": _THESIS_BASE | {"gnn": "gat", "lift_edges": True, "epochs": 30},
}
