"""Sugarcane leaf diseases, the data set of the XEffDa paper."""

from plantlit import Crop, DataModule, Rate

_DISEASES = ["Mosaic", "RedRot", "Rust", "Yellow"]


class Sugarcane(DataModule):
    """Daphal and Koli's 2,521 field photos of sugarcane leaves."""

    crop = Crop(
        classes={"Healthy": [], "Mosaic": [], "RedRot": [], "Rust": [], "Yellow": ["Yellow leaf"]},
        causes={"Healthy": "none", "Mosaic": "viral", "RedRot": "fungal", "Rust": "fungal", "Yellow": "viral"},
        rates=[Rate("diseased", of=_DISEASES, among=["Healthy", *_DISEASES])],
        source="Sugarcane Leaf Disease Dataset, photographed and labelled by Daphal and Koli",
        licence="CC BY 4.0",
        citation="Daphal and Koli, Mendeley Data, 2022, doi:10.17632/9424skmnrk.1",
        how_to_get=(
            "Get the sugarcane photos from https://doi.org/10.17632/9424skmnrk.1, and pass the folder that holds "
            "Healthy, Mosaic, RedRot, Rust and Yellow as --data.root."
        ),
    )
