"""`model/README.md`: a model card, in the form that the Hugging Face hub reads."""

from huggingface_hub import EvalResult, ModelCardData

from plantlit.inference.model import Model
from plantlit.pages.render import rendered
from plantlit.tasks.task import Scores

CARD = "README.md"


def model_card(model: Model, part: str, scores: Scores, inflated: bool, refitted: bool = False) -> str:
    """`scores` are those on the split `part`. `inflated` says that the split paid no regard to copies.

    A model that was `refitted` has learnt from those photos, and the scores are those of its twin, which hadn't.
    """
    card, credits = model.card, model.credits
    name, licences = f"plantlit {card.method}", {credit.licence for credit in credits}
    results = [
        EvalResult(
            task_type="image-classification",
            dataset_type="imagefolder",
            dataset_name=card.crop.source or "The owner's photos",
            dataset_split=part,
            metric_type=kind,
            metric_value=round(scores[key], 4),
        )
        for kind, key in (("accuracy", "accuracy"), ("f1", "macro_f1"))
    ]
    data = ModelCardData(
        library_name="plantlit",
        pipeline_tag="image-classification",
        tags=["agriculture", "plantlit"],
        base_model=[credit.repository for credit in credits if credit.repository] or None,
        license=licences.pop() if len(licences) == 1 and "not stated" not in licences else None,
        model_name=name,
        eval_results=None if refitted else results,
    )
    values = {"card": card, "credits": credits, "part": part, "scores": scores, "inflated": inflated}
    return f"---\n{data.to_yaml()}\n---\n\n{rendered('card.md', name=name, refitted=refitted, **values)}"
