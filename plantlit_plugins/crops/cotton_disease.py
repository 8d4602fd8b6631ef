"""Cotton leaf diseases, as in the CNN-XGBoost paper."""

from plantlit import Crop, DataModule

_NUTRIENTS = ("nitrogen", "phosphorus", "sulphur", "magnesium", "calcium", "potassium", "iron", "boron", "zinc")

# The paper lists its classes under these four causes; the common names of some cotton diseases are added.
_BY_CAUSE = {
    "none": ["healthy"],
    "bacterial": ["bacterial leaf spot", "bacterial wilt", "soft rot", "bacterial blight"],
    "viral": ["mosaic", "dwarfing", "deformity", "leaf curl"],
    "fungal": [
        "rust",
        "fungal spot",
        "mould",
        "rot",
        "fusarium wilt",
        "verticillium wilt",
        "powdery mildew",
        "target spot",
    ],
    "nutrient deficiency": [f"{nutrient} deficiency" for nutrient in _NUTRIENTS],
}
_SPELLINGS = {
    "healthy": ["fresh leaf", "healthy leaf", "健康"],
    "bacterial blight": ["angular leaf spot", "leaf spot bacterial blight", "角斑病"],
    "leaf curl": ["curl virus", "leaf curl virus", "曲叶病"],
    "mould": ["mold"],
    "fusarium wilt": ["枯萎病"],
    "verticillium wilt": ["黄萎病"],
    "sulphur deficiency": ["sulfur deficiency"],
}


class CottonDisease(DataModule):
    """Your own photos of cotton leaves, in class folders or with labelImg's boxes. Their causes are scored too."""

    crop = Crop(
        classes={name: _SPELLINGS.get(name, []) for names in _BY_CAUSE.values() for name in names},
        causes={name: cause for cause, names in _BY_CAUSE.items() for name in names},
        source="the user's own photos",
        licence="the user's own",
        citation=(
            "Causes as in: Multi-type cotton leaf disease recognition with a CNN-XGBoost model, Jiangsu Agricultural "
            "Sciences, 2024 (13), p. 205"
        ),
        how_to_get=(
            "The paper's photos are private: put your own in one folder per disease, or beside labelImg's Pascal VOC "
            "files, and pass the folder as --data.root."
        ),
    )
