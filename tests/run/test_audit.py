import shutil

from PIL import Image, ImageOps

from tests.support import TINY, cli, rows, scenes, write


def findings(root):
    cli("audit", "--data.root", root, "--data.likeness_backbone", TINY, "--out", "out")
    return rows("out/findings.csv")


def test_each_planted_fault_is_found(tmp_path):
    train, test = scenes(tmp_path / "set" / "train", count=25), scenes(tmp_path / "set" / "test", count=3, seed=1)
    write(ImageOps.flip(Image.open(test / "rust" / "2-0.jpg")), train / "rust" / "leak.jpg")
    shutil.copy(train / "rust" / "2-1.jpg", train / "rust" / "a-copy.jpg")
    shutil.copy(train / "rust" / "2-2.jpg", train / "blight" / "twin.jpg")
    shutil.move(train / "rust" / "2-3.jpg", train / "healthy" / "wrong.jpg")
    (train / "rust" / "empty.jpg").touch()
    found = findings(tmp_path / "set")
    assert {(row["kind"], row["path"], row["other"]) for row in found} >= {
        ("leak", "train/rust/leak.jpg", "test/rust/2-0.jpg"),
        ("copy", "train/rust/a-copy.jpg", "train/rust/2-1.jpg"),
        ("conflict", "train/blight/twin.jpg", ""),
        ("unreadable", "train/rust/empty.jpg", ""),
    }
    assert [(row["path"], row["other"]) for row in found if row["kind"] == "mislabel"] == [
        ("train/healthy/wrong.jpg", "rust")
    ]
    assert not any("Photo size" in row["detail"] for row in found)


def test_photo_size_is_reported_as_a_shortcut(tmp_path, capsys):
    root = scenes(tmp_path / "set", ["a", "b"], 20)
    for file in root.glob("b/*"):
        Image.open(file).resize((200, 100)).save(file)
    assert "shortcut" in {row["kind"] for row in findings(root)}
    assert "Photo size alone predicts 100% of the labels, against 50% by chance." in capsys.readouterr().out
